"""Tells open pages that a stream has moved on. They fetch the rest over HTTP, where access is checked again."""

import asyncio
from collections import Counter
from contextlib import suppress
from importlib import import_module
from typing import Any
from urllib.parse import urlsplit

from channels.auth import get_user
from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings
from django.db import DatabaseError

from accounts.access import member_of
from accounts.models import Member
from ledger.live import EVERYONE, ensure_bridge, stream_group, tenant_group
from sessions.models import Session
from stateward import _limits as limits

# The page then reconnects. That checks its sign-in again, and renews groups that Channels would let expire.
LIFETIME_SECONDS = 15 * 60
# Signing out, a new password and an expired sign-in move no stream, so each socket also looks for itself.
RECHECK_SECONDS = 10.0
_TRY_AGAIN_LATER = 1013

_open: Counter[str] = Counter()


class LedgerSocket(AsyncJsonWebsocketConsumer):
    """Refuses everyone, until a subclass says which group a member may follow."""

    pause_seconds = 0.0
    """Notices that come sooner than this after the last are merged into one."""

    _notices: asyncio.Queue[dict[str, Any]]
    _doubt: asyncio.Event
    _tenant = _member = ""
    _counted = False
    _tasks: tuple[asyncio.Task[None], ...] = ()

    def group_for(self, member: Member) -> str | None:
        return None

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            await super().__call__(scope, receive, send)
        finally:  # `disconnect` is not called after a crash
            if self._counted:
                _open[self._member] -= 1

    async def connect(self) -> None:
        # The connection goes back to the pool as soon as this one call returns.
        group = await database_sync_to_async(self._admit)() if self._is_same_origin() else None
        if group is None:
            await self.close()
            return
        if _open[self._member] >= limits.SOCKETS_OF_A_MEMBER:
            await self.accept()  # only an open socket can be told why it is closed
            reason = f"One person may have {limits.SOCKETS_OF_A_MEMBER} sockets open at most."
            await self.close(_TRY_AGAIN_LATER, reason)
            return
        _open[self._member] += 1
        self._counted = True
        self._notices = asyncio.Queue(maxsize=1)
        self._doubt = asyncio.Event()
        # Channels leaves these on disconnecting. The tenant's own stream moves when a role changes.
        self.groups = [group, stream_group(self._tenant), EVERYONE]
        for name in self.groups:
            await self.channel_layer.group_add(name, self.channel_name)
        ensure_bridge()
        await self.accept()
        self._tasks = (asyncio.create_task(self._relay_notices()), asyncio.create_task(self._watch_access()))

    async def disconnect(self, code: int) -> None:
        for task in self._tasks:
            task.cancel()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **_: Any) -> None:
        """Pages have nothing to say here."""

    async def ledger_advanced(self, message: dict[str, Any]) -> None:
        if message["stream"] == self._tenant:
            self._doubt.set()
        self._keep_latest({"stream": message["stream"], "seq": message["seq"]})

    async def ledger_reconnected(self, message: dict[str, Any]) -> None:
        self._keep_latest({})

    def _is_same_origin(self) -> bool:
        # Cookies ignore ports, so the host alone would let in any other server on this machine.
        headers = {name: value.decode("latin-1").lower() for name, value in self.scope["headers"]}
        try:
            return urlsplit(headers[b"origin"]).netloc == headers[b"host"]
        except (KeyError, ValueError):
            return False

    def _admit(self) -> str | None:
        user: Any = self.scope["user"]
        member = member_of(user)
        if member is None:
            return None
        self._tenant, self._member = str(member.tenant_id), member.actor
        return self.group_for(member)

    async def _is_still_a_member(self) -> bool:
        # The scope's own copy of the sign-in was read once, when the socket opened.
        stored = import_module(settings.SESSION_ENGINE).SessionStore(self.scope["session"].session_key)
        fresh: Any = {"session": stored}
        user: Any = await get_user(fresh)
        return await database_sync_to_async(member_of)(user) is not None

    async def _watch_access(self) -> None:
        # A socket whose access cannot be checked closes too, and its page reconnects.
        with suppress(DatabaseError):
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._doubt.wait(), RECHECK_SECONDS)
                self._doubt.clear()
                if not await self._is_still_a_member():
                    break
        for task in self._tasks:
            if task is not asyncio.current_task():
                task.cancel()
        with suppress(OSError):
            await self.close()

    def _keep_latest(self, notice: dict[str, Any]) -> None:
        if self._notices.full():
            self._notices.get_nowait()
        self._notices.put_nowait(notice)

    async def _relay_notices(self) -> None:
        try:
            async with asyncio.timeout(LIFETIME_SECONDS):
                while True:
                    await self.send_json(await self._notices.get())
                    await asyncio.sleep(self.pause_seconds)
        except TimeoutError:
            await self.close()
        except OSError:
            pass  # The page has gone, and `disconnect` follows.


class TenantSocket(LedgerSocket):
    pause_seconds = 1.0

    def group_for(self, member: Member) -> str | None:
        return tenant_group(member.tenant_id)


class SessionSocket(LedgerSocket):
    pause_seconds = 0.1

    def group_for(self, member: Member) -> str | None:
        session = self.scope["url_route"]["kwargs"]["session_id"]
        is_theirs = Session.objects.filter(pk=session, tenant=member.tenant).exists()
        return stream_group(session) if is_theirs else None
