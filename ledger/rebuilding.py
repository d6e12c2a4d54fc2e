"""Rebuilding what is derived from a stream. The apps that derive it register here."""

from collections.abc import Callable
from typing import Literal

from django.db import transaction

from ledger.append import lock_stream

_rebuilders: dict[str, Callable[[str], None]] = {}


def register_rebuilder(owner: Literal["tenant", "session"], rebuild: Callable[[str], None]) -> None:
    _rebuilders[owner] = rebuild


@transaction.atomic
def rebuild_stream(stream_id: str) -> None:
    """Safe beside a running server: writers wait, and readers see the old rows until the commit."""
    stream = lock_stream(stream_id)
    _rebuilders["tenant" if stream.id == stream.tenant_id else "session"](stream_id)
