"""The socket of every page, which brings the inbox's count.

With `?lists` it also says when to fetch a list again. With `?lists=/sessions/`, or the address of another of the
board's tabs, it brings the board itself.
"""

import asyncio
import time
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from uuid import UUID
from weakref import WeakValueDictionary

from django.http import HttpRequest, QueryDict
from django.template.loader import render_to_string
from django.urls import reverse

from accounts.models import Member
from approvals.models import Gate, GateStatus
from console.templatetags.shell import inbox_count
from ledger.live import Notice, tenant_group
from sessions.list_page import board
from sessions.models import STATUS_CHOICES
from sessions.sockets import LedgerSocket, Post, Rounds, notice_text
from stateward._codec import dumps

_PAUSE_SECONDS = 1.0
# A tenant's inboxes and searches take turns, so that any number of them cost the same and never come all at once.
# One costs as much as dozens of timeline rows, so a turn is longer while the process uses this much of a core.
TURN_SECONDS, _LONGEST_TURN_SECONDS, _BUSY = 0.1, 0.5, 0.4
_TABS = ("", "queue=people", *(f"status={status}" for status, _ in STATUS_CHOICES))

_turns: WeakValueDictionary[UUID, asyncio.Lock] = WeakValueDictionary()


class TenantSocket(LedgerSocket):
    count_sent = ""

    def admits(self, member: Member) -> bool:
        return True

    def begin(self) -> None:
        self._latest: Notice | None = None
        self._moved = asyncio.Event()
        self.listen(tenant_group(self.member.tenant_id), self._hear)
        address = QueryDict(self.scope.get("query_string")).get("lists")
        path, _, self.tab = (address or "").partition("?")
        if path == reverse("sessions") and self.tab in _TABS:
            self.listen(tenant_group(self.member.tenant_id), lambda _: _BOARDS.add(self))
        elif address is not None:
            self.run(self._tell_in_turn())

    def _hear(self, notice: Notice | None) -> None:
        self._latest = notice
        self._moved.set()
        _COUNTS.add(self)

    async def _tell_in_turn(self) -> None:
        turn = _turns.setdefault(self.member.tenant_id, asyncio.Lock())
        while await self._moved.wait():
            async with turn:
                self._moved.clear()
                self.post("lists", notice_text(self._latest))
                again = time.monotonic() + _PAUSE_SECONDS
                await _end_of_turn()
            await asyncio.sleep(again - time.monotonic())


async def _end_of_turn() -> None:
    began, spent = time.monotonic(), time.process_time()
    while True:
        await asyncio.sleep(TURN_SECONDS)
        elapsed = time.monotonic() - began
        if elapsed >= _LONGEST_TURN_SECONDS or time.process_time() - spent < elapsed * _BUSY:
            return


def _involved(tenant: UUID) -> set[str]:
    """Who asked for a gate that is open, or has signed it."""
    gates = Gate.objects.filter(tenant=tenant, status=GateStatus.OPEN).order_by()
    pairs = gates.values_list("asked_by", "signers").distinct()
    return {actor for asked_by, signers in pairs for actor in (asked_by, *signers)}


def _counts(due: Sequence[TenantSocket]) -> Iterator[Post]:
    involved = cache(_involved)
    texts: dict[Hashable, str] = {}
    for socket in due:
        member = socket.member
        # The same gates wait for all who hold the same roles, but for those who have a hand in one.
        alike = (member.tenant_id, member.actor in involved(member.tenant_id) and member.actor, *member.roles)
        if alike not in texts:
            texts[alike] = dumps(
                {"count": render_to_string("approvals/_count.html", inbox_count(member))}
            ).decode()
        if socket.count_sent != texts[alike]:
            socket.count_sent = texts[alike]
            yield Post(socket, "count", texts[alike])


def _boards(due: Sequence[TenantSocket]) -> Iterator[Post]:
    texts: dict[Hashable, str] = {}
    for socket in due:
        if (alike := (socket.member.tenant_id, socket.tab)) not in texts:
            request = HttpRequest()  # the pager builds its links from one
            request.GET = QueryDict(socket.tab)
            context = board(socket.member, request.GET)
            rows = render_to_string("sessions/_rows.html", context, request)
            texts[alike] = dumps({"board": rows}).decode()
        yield Post(socket, "board", texts[alike])


_COUNTS = Rounds(_counts, _PAUSE_SECONDS)
_BOARDS = Rounds(_boards, _PAUSE_SECONDS)
