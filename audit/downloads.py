"""Files that are sent as they are made."""

from collections.abc import AsyncIterator, Generator

from asgiref.sync import sync_to_async
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, StreamingHttpResponse
from django.utils.http import content_disposition_header


def saved_as(name: str) -> dict[str, str]:
    return {"Content-Disposition": content_disposition_header(True, name) or "", "Cache-Control": "no-store"}


def download(
    request: HttpRequest, pieces: Generator[bytes, None, None], name: str, media_type: str
) -> StreamingHttpResponse:
    # Given a plain iterator, Django's ASGI handler would read all of it into memory first.
    content = _one_by_one(pieces) if isinstance(request, ASGIRequest) else pieces
    return StreamingHttpResponse(content, content_type=media_type, headers=saved_as(name))


async def _one_by_one(pieces: Generator[bytes, None, None]) -> AsyncIterator[bytes]:
    def following() -> bytes | None:
        return next(pieces, None)

    try:
        while (piece := await sync_to_async(following)()) is not None:
            yield piece
    finally:
        await sync_to_async(pieces.close)()
