"""Tells open pages that a stream has moved on. They fetch the rest over HTTP, where access is checked again."""

import asyncio
from typing import Any
from urllib.parse import urlsplit

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncJsonWebsocketConsumer

from accounts.access import member_of
from accounts.models import Member
from ledger.live import EVERYONE, ensure_bridge, stream_group, tenant_group
from sessions.models import Session

# The page then reconnects. That checks its sign-in again, and renews groups that Channels would let expire.
LIFETIME_SECONDS = 15 * 60


class LedgerSocket(AsyncJsonWebsocketConsumer):
    """Refuses everyone, until a subclass says which group a member may follow."""

    pause_seconds = 0.0
    """Notices that come sooner than this after the last are merged into one."""

    _notices: asyncio.Queue[dict[str, Any]]
    _relay: asyncio.Task[None] | None = None

    def group_for(self, member: Member) -> str | None:
        return None

    async def connect(self) -> None:
        # The connection goes back to the pool as soon as this one call returns.
        group = await database_sync_to_async(self._admit)() if self._is_same_origin() else None
        if group is None:
            await self.close()
            return
        self._notices = asyncio.Queue(maxsize=1)
        self.groups = [group, EVERYONE]  # Channels leaves these on disconnecting.
        for name in self.groups:
            await self.channel_layer.group_add(name, self.channel_name)
        ensure_bridge()
        await self.accept()
        self._relay = asyncio.create_task(self._relay_notices())

    async def disconnect(self, code: int) -> None:
        if self._relay:
            self._relay.cancel()

    async def receive(self, text_data: str | None = None, bytes_data: bytes | None = None, **_: Any) -> None:
        """Pages have nothing to say here."""

    async def ledger_advanced(self, message: dict[str, Any]) -> None:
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
        return self.group_for(member) if member else None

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
