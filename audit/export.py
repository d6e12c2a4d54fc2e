"""Writes a tenant's whole record, as of one moment, for `stateward verify`."""

from collections.abc import Callable
from typing import BinaryIO

from django.db import connection, transaction

from accounts.roster import record
from ledger.models import Stream, Tenant
from ledger.reading import stored_events
from sessions.governor import governor_of
from sessions.states import manifest_of
from stateward._record.export import ExportWriter
from stateward._record.roster import EXPORT_MADE


def export_tenant(tenant: Tenant, output: BinaryIO, on_session: Callable[[], object] = lambda: None) -> int:
    """Returns the number of sessions."""
    governor = governor_of(str(tenant.id))
    record(tenant.id, EXPORT_MADE, {})
    writer = ExportWriter(output, str(tenant.id))
    written: set[str] = set()
    sessions = 0
    with transaction.atomic(), connection.cursor() as cursor:
        # One snapshot, so that no signature rests on a key that was added after the tenant's stream was read.
        cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        _write_stream(writer, Stream.objects.get(id=tenant.id))
        for stream in Stream.objects.filter(tenant=tenant).exclude(id=tenant.id).order_by("id").iterator():
            manifest = manifest_of(str(stream.id))
            if manifest.digest not in written:
                written.add(manifest.digest)
                writer.manifest(manifest)
            _write_stream(writer, stream)
            sessions += 1
            on_session()
    writer.close(governor.key)
    return sessions


def _write_stream(writer: ExportWriter, stream: Stream) -> None:
    writer.stream(str(stream.id), stream.seq)
    for stored in stored_events(str(stream.id), until=stream.seq):
        writer.event(stored)
