"""Carries the ledger's commit notices from PostgreSQL into Channels, within one web process.

A notice says only "stream S is at N". Pages fetch what they lack, so notices may be merged or lost.
"""

import asyncio
import logging
from typing import Any
from weakref import WeakKeyDictionary

import psycopg
from channels.layers import get_channel_layer
from django.conf import settings

from ledger.notices import NOTIFY_CHANNEL

logger = logging.getLogger(__name__)

EVERYONE = "everyone"
_MERGE_SECONDS = 0.03
_RECONNECT_SECONDS = 1

_bridges: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Task[None]] = WeakKeyDictionary()


def stream_group(stream: object) -> str:
    return f"stream.{stream}"


def tenant_group(tenant: object) -> str:
    return f"tenant.{tenant}"


def ensure_bridge() -> None:
    """Start the bridge on this event loop. Groups then get `ledger.advanced` and `ledger.reconnected`."""
    loop = asyncio.get_running_loop()
    if loop not in _bridges or _bridges[loop].done():
        _bridges[loop] = loop.create_task(_bridge())


async def _bridge() -> None:
    layer: Any = get_channel_layer()
    while True:
        try:
            async with await psycopg.AsyncConnection.connect(
                settings.DATABASE_URL, autocommit=True
            ) as database:
                await database.execute(f"LISTEN {NOTIFY_CHANNEL}")
                await layer.group_send(EVERYONE, {"type": "ledger.reconnected"})
                while True:
                    await _forward_next(database, layer)
        except psycopg.OperationalError:
            logger.warning("Live updates lost the database, and will reconnect.")
            await asyncio.sleep(_RECONNECT_SECONDS)


async def _forward_next(database: psycopg.AsyncConnection[Any], layer: Any) -> None:
    latest: dict[str, dict[str, Any]] = {}
    async for notice in database.notifies(stop_after=1):
        tenant, stream, seq = notice.payload.split()
        message = {"type": "ledger.advanced", "stream": stream, "seq": int(seq)}
        latest[stream_group(stream)] = latest[tenant_group(tenant)] = message
    for group, message in latest.items():
        await layer.group_send(group, message)
    await asyncio.sleep(_MERGE_SECONDS)
