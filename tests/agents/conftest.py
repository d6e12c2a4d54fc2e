from datetime import timedelta

import pytest
from django.utils import timezone

from ledger import waking


@pytest.fixture
def skip_time(monkeypatch):
    now, skipped = timezone.now, []
    monkeypatch.setattr(timezone, "now", lambda: now() + sum(skipped, timedelta()))
    return lambda **amount: skipped.append(timedelta(**amount))


@pytest.fixture
def woken(monkeypatch):
    sessions = []
    monkeypatch.setattr(waking, "_send", lambda task, arguments: sessions.append(arguments[0]))
    return sessions
