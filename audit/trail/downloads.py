"""A download that is sent as it is made."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async
from django.http import StreamingHttpResponse
from django.utils.http import content_disposition_header


class Download(StreamingHttpResponse):
    def __init__(self, chunks: Iterator[bytes], name: str, media_type: str) -> None:
        disposition = content_disposition_header(as_attachment=True, filename=name)
        super().__init__(chunks, content_type=media_type, headers={"Content-Disposition": disposition})

    async def __aiter__(self) -> AsyncIterator[bytes]:
        # Under ASGI, Django would gather the whole of a synchronous iterator in memory first.
        chunks = iter(self)
        while (chunk := await sync_to_async(lambda: next(chunks, None))()) is not None:
            yield chunk
