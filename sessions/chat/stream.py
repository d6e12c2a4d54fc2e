"""Keeps a customer's feed flowing. While it waits it holds no database connection."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from threading import Event
from typing import Any

from channels.db import database_sync_to_async
from channels.layers import get_channel_layer
from django.db import Error
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils import timezone
from django.views.decorators.csrf import csrf_exempt

from accounts.api import error_response
from accounts.customers import Customer
from accounts.operations import Operation
from accounts.rates import RatePerMinute, TooFast
from ledger.live import EVERYONE, ensure_bridge, stream_group
from ledger.outages import is_outage
from sessions.chat.access import REFUSALS, calling_customer, only
from sessions.chat.feed import Feed
from stateward import _limits as limits
from stateward._errors import BadValue

KEEP_ALIVE_SECONDS = 15
OPENINGS = RatePerMinute(limits.CHAT_OPENINGS_A_MINUTE, "connections")

_open: Counter[str] = Counter()
_stopping = Event()


@Operation("Follow the chat", None, media_type="text/event-stream", for_customers=True)
@csrf_exempt
async def events(request: HttpRequest) -> HttpResponseBase:
    """Server-sent events, from the start or from the header `Last-Event-ID`."""
    if request.method != "GET":
        return only("GET")
    try:
        customer, feed = await database_sync_to_async(_admit)(request)
    except (*REFUSALS, BadValue) as error:
        return error_response(error)
    # The second header stops nginx from holding the stream back.
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    return StreamingHttpResponse(_flow(customer, feed), content_type="text/event-stream", headers=headers)


async def end_streams() -> None:
    """For a server that is stopping, which would otherwise wait for them and then log each as a crash."""
    _stopping.set()
    layer: Any = get_channel_layer()
    for session in list(_open):
        await layer.group_send(stream_group(session), {"type": "ledger.reconnected"})


def _admit(request: HttpRequest) -> tuple[Customer, Feed]:
    customer = calling_customer(request)
    OPENINGS.count(customer.session)
    if _open[customer.session] >= limits.CHAT_STREAMS:
        raise TooFast(
            f"A conversation may be open in {limits.CHAT_STREAMS} places at most.", KEEP_ALIVE_SECONDS
        )
    return customer, Feed(customer.session, request.headers.get("Last-Event-ID", ""))


def _read_on(customer: Customer, feed: Feed) -> bytes | None:
    """None ends the stream, and the client comes back from its last id."""
    try:
        return feed.read_on() if not _stopping.is_set() and customer.is_admitted() else None
    except Error as error:
        if is_outage(error):
            return None
        raise


async def _flow(customer: Customer, feed: Feed) -> AsyncIterator[bytes]:
    # Streams that open together all pass `_admit`. One too many ends here, and is told why when it comes back.
    if _open[customer.session] >= limits.CHAT_STREAMS:
        return
    # Listening starts before the first read, so that no commit falls between the two.
    async with _counted(customer.session), _listening(customer.session) as channel:
        while (frames := await database_sync_to_async(_read_on)(customer, feed)) is not None:
            yield frames or b": keep-alive\n\n"
            if not feed.caught_up:
                continue
            if feed.state.ended:
                return
            remaining = (customer.expires_at - timezone.now()).total_seconds()
            await _wait_for_news(channel, feed.state.seq, min(KEEP_ALIVE_SECONDS, remaining))


@asynccontextmanager
async def _counted(session: str) -> AsyncIterator[None]:
    _open[session] += 1
    try:
        yield
    finally:
        _open[session] -= 1
        if not _open[session]:
            del _open[session]


@asynccontextmanager
async def _listening(session: str) -> AsyncIterator[str]:
    layer: Any = get_channel_layer()
    channel, groups = await layer.new_channel(), (stream_group(session), EVERYONE)
    try:
        for group in groups:
            await layer.group_add(group, channel)
        ensure_bridge()
        yield channel
    finally:
        for group in groups:
            await layer.group_discard(group, channel)


async def _wait_for_news(channel: str, seq: int, seconds: float) -> None:
    layer: Any = get_channel_layer()
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            # The notice of a reconnect has no number, and anything may have been missed.
            while (await layer.receive(channel)).get("seq", seq + 1) <= seq:
                pass
