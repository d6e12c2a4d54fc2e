"""Exports and checkpoints as HTTP downloads."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, StreamingHttpResponse
from django.utils import timezone

from audit.downloads import download, saved_as
from audit.export import export_record
from audit.sealing.sealer import seal

EXPORT_TYPE = "application/x-ndjson"
CHECKPOINT_TYPE = "text/plain; charset=utf-8"


def export_response(request: HttpRequest, tenant: str, **choices: Any) -> StreamingHttpResponse:
    """`choices` are those of `export_record`, whose refusals it raises."""
    name = f"stateward-{timezone.now():%Y%m%d-%H%M%S}.jsonl"
    return download(request, export_record(tenant, **choices), name, EXPORT_TYPE)


def checkpoint_response(tenant: str) -> HttpResponse:
    """A checkpoint that covers everything so far."""
    if (checkpoint := seal(tenant)) is None:
        raise Http404
    headers = saved_as(f"stateward-{checkpoint.size}.checkpoint")
    return HttpResponse(checkpoint.note, content_type=CHECKPOINT_TYPE, headers=headers)
