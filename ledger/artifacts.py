"""Where a session's artifacts are kept: by tenant, session and digest, in the storage named "artifacts"."""

from typing import IO

from django.core.files import File
from django.core.files.storage import storages

from ledger.models import Stream
from stateward import RuleViolation


def _name(session: str, sha256: str) -> str:
    return f"{Stream.objects.values_list('tenant_id', flat=True).get(id=session)}/{session}/{sha256}"


def store_artifact(session: str, content: IO[bytes], sha256: str) -> str:
    # Always written, since what a killed worker left under this name may be only a part.
    return f"artifacts:{storages['artifacts'].save(_name(session, sha256), File(content))}"


def open_stored_artifact(session: str, sha256: str) -> IO[bytes]:
    try:
        return storages["artifacts"].open(_name(session, sha256))
    except FileNotFoundError:
        raise RuleViolation(
            "artifact_lost", f"The artifact {sha256[:12]} is missing from the store."
        ) from None
