"""Exports and checkpoints as HTTP downloads."""

from collections.abc import AsyncIterator
from typing import Any

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

from audit.export import Pieces, export_record
from audit.sealing.sealer import seal

EXPORT_TYPE = "application/x-ndjson"
CHECKPOINT_TYPE = "text/plain; charset=utf-8"


def _saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": content_disposition_header(True, name) or "", "Cache-Control": "no-store"}


def export_response(request: HttpRequest, tenant: str, **choices: Any) -> StreamingHttpResponse:
    """`choices` are those of `export_record`, whose refusals it raises."""
    pieces = export_record(tenant, **choices)
    return StreamingHttpResponse(
        # Given a plain iterator, Django's ASGI handler would read all of it into memory first.
        _one_by_one(pieces) if isinstance(request, ASGIRequest) else pieces,
        content_type=EXPORT_TYPE,
        headers=_saved_as(f"stateward-{timezone.now():%Y%m%d-%H%M%S}.jsonl"),
    )


async def _one_by_one(pieces: Pieces) -> AsyncIterator[bytes]:
    def following() -> bytes | None:
        return next(pieces, None)

    try:
        while (piece := await sync_to_async(following)()) is not None:
            yield piece
    finally:
        await sync_to_async(pieces.close)()


def checkpoint_response(tenant: str) -> HttpResponse:
    """A checkpoint that covers everything so far."""
    if (checkpoint := seal(tenant)) is None:
        raise Http404
    headers = _saved_as(f"stateward-{checkpoint.size}.checkpoint")
    return HttpResponse(checkpoint.note, content_type=CHECKPOINT_TYPE, headers=headers)
