from datetime import timedelta

import pytest
from django.core.management import CommandError
from django.utils import timezone

from examples.support import support
from ledger.rebuilding import rebuild_stream
from tests.accounts.test_commands import run
from tests.console.test_admin import shown_once
from tests.support.cast import Api
from tests.support.chat import Chat


@pytest.fixture
def skip(monkeypatch):
    now = timezone.now
    return lambda **time: monkeypatch.setattr("django.utils.timezone.now", lambda: now() + timedelta(**time))


def test_a_token_lasts_ninety_days_unless_told_otherwise(cast, skip):
    apis = [Api(run(cast, "token", *more)) for more in (["--expires", "1"], [], ["--expires", "Never"])]
    rebuild_stream(str(cast.tenant.id))
    for days, statuses in {0: [200] * 3, 89: [401, 200, 200], 90: [401, 401, 200]}.items():
        skip(days=days)
        assert [api.get("sessions").status_code for api in apis] == statuses
    assert "The token expired on 2" in apis[0].get("sessions").data["detail"]
    assert run(cast, "token", "--list").count(" expired ") == 2


@pytest.mark.parametrize("days", ["0", "-1", "3651", "soon", "9" * 30])
def test_a_life_that_cannot_be_is_refused(cast, days):
    with pytest.raises(CommandError, match="days"):
        run(cast, "token", "--expires", days)


def test_an_admin_sets_a_life_and_can_use_the_name_again_after_it(cast, skip):
    form = {"name": "Shop", "scopes": ["read"], "days": 2}
    api = Api(shown_once(cast.admin.client.post("/admin/tokens/", form)))
    assert api.get("sessions").status_code == 200
    skip(days=2)
    assert api.get("sessions").status_code == 401
    assert "Expired" in cast.admin.client.get("/admin/tokens/").text
    assert Api(shown_once(cast.admin.client.post("/admin/tokens/", form))).get("gates").status_code == 200


def test_a_customer_token_ends_when_its_issuer_expires(cast, skip):
    issuer = Api(run(cast, "token", "--expires", "1"))
    skip(hours=23)
    chat = Chat(cast, cast.start(support), issuer)
    assert chat.api.post("chat/messages", {"text": "Hi"}).status_code == 200
    skip(hours=24)
    assert chat.api.post("chat/messages", {"text": "Hi"}).status_code == 401
