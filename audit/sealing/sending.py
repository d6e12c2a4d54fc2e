"""Sending checkpoints to STATEWARD_CHECKPOINTS, a place that the operator cannot rewrite."""

import re
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from hashlib import sha256
from importlib import import_module
from pathlib import Path

from django.conf import settings
from django.core import checks
from django.core.files.base import ContentFile
from django.core.files.storage import storages
from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from audit.models.log import Sealer
from audit.sealing.tree import last_checkpoint
from ledger.outbox import enqueue
from stateward._codec import JsonObject
from stateward._errors import BadValue
from stateward._record.log import TreeHead

TOPIC = "checkpoint"
LEAST_PAUSE = timedelta(minutes=1)
_TIMEOUT_SECONDS = 5


def destination() -> Callable[[str], None]:
    """Raises BadValue, which does not quote the setting, since an address may hold a secret."""
    place = settings.STATEWARD_CHECKPOINTS
    if re.fullmatch(r"https?://[^\s/?#]+\S*", place):
        return partial(_post, place)
    if bucket := re.fullmatch(r"s3://([a-z0-9][a-z0-9.-]+)/?(\S*?)/?", place):
        return partial(_save, "ledger.s3.BucketStorage", {"bucket_name": bucket[1], "location": bucket[2]})
    if Path(place).is_absolute():
        return partial(_save, "ledger.disk.DiskStorage", {"location": place})
    raise BadValue(
        "Write STATEWARD_CHECKPOINTS as an https:// address, s3://BUCKET/PREFIX or an absolute folder."
    )


def check_destination(**_: object) -> list[checks.Error]:
    try:
        if settings.STATEWARD_CHECKPOINTS:
            destination()
    except BadValue as wrong:
        return [checks.Error(wrong.reason, id="stateward.checkpoints")]
    return []


@transaction.atomic
def queue_checkpoints() -> None:
    """A busy tenant has a checkpoint every few seconds. The newest covers the others, so it alone is sent."""
    now = timezone.now()
    due = Sealer.objects.filter(Q(sent_at=None) | Q(sent_at__lte=now - LEAST_PAUSE), unsent=True)
    for sealer in due.select_for_update(skip_locked=True):
        if checkpoint := last_checkpoint(str(sealer.tenant_id)):
            enqueue(str(sealer.tenant_id), TOPIC, {"note": checkpoint.note})
        sealer.unsent, sealer.sent_at = False, now
        sealer.save()


def deliver(tenant: str, payload: JsonObject) -> None:
    if settings.STATEWARD_CHECKPOINTS:
        destination()(payload["note"])


def _post(url: str, note: str) -> None:
    headers = {"Content-Type": "text/plain; charset=utf-8"}
    with import_module("httpx2").stream(  # on first use, so that no command pays for it at start
        "POST", url, content=note.encode(), headers=headers, timeout=_TIMEOUT_SECONDS
    ) as reply:
        reply.raise_for_status()


def _save(backend: str, options: JsonObject, note: str) -> None:
    head, data = TreeHead.read(note), note.encode()
    # Two histories of one size get two names, so the second cannot take the place of the first.
    name = f"{head.tenant}/{head.size:012}-{sha256(data).hexdigest()[:16]}.checkpoint"
    storage = storages.create_storage({"BACKEND": backend, "OPTIONS": options})
    storage.save(name, ContentFile(data))
