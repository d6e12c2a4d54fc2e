"""What a paused run waits for."""

import time
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass

from stateward.client import Approval, Client

_MARK = "stateward"
_POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Held:
    """A call that waits for a verdict, or for someone to say whether it took effect."""

    id: str
    action: str
    status: str
    url: str


def is_held(approval: Approval) -> bool:
    return approval.status in ("pending", "claimed", "unknown")


def is_open(approval: Approval) -> bool:
    """After a claim that was not granted, even an approved call has to wait."""
    return is_held(approval) or approval.status == "approved"


def mark(approval: Approval) -> dict[str, dict[str, str]]:
    """Plain JSON for the framework to keep with its pause."""
    return {_MARK: asdict(Held(approval.id, approval.action, approval.status, approval.url))}


def marked(values: Iterable[object]) -> list[Held]:
    return [Held(**value[_MARK]) for value in values if isinstance(value, dict) and _MARK in value]


def wait(calls: Sequence[Held], timeout: float | None = None, *, client: Client | None = None) -> bool:
    """Blocks until every call has its answer. False if there are no calls, or after `timeout` seconds."""
    if not calls:
        return False
    started = time.monotonic()

    def left() -> float | None:
        return None if timeout is None else max(0.0, started + timeout - time.monotonic())

    with nullcontext(client) if client else Client() as server:
        for call in calls:
            while is_held(server.wait(call.id, left())):
                if left() == 0:
                    return False
                time.sleep(min(_POLL_SECONDS, left() or _POLL_SECONDS))
    return True
