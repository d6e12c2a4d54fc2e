"""Writes an export from in-memory sessions."""

from io import BytesIO

from stateward._record import roster
from stateward._record.events import Header, seal
from stateward._record.export import ExportWriter
from tests.sdk.support import GOVERNOR, SALT, START, TENANT, key_of

ANN = "member:ann"


def key_added(holder, key):
    return roster.KEY_ADDED, {"key": key.id, "holder": holder, "public": key.public}


CREATED = (roster.TENANT_CREATED, {})
GOVERNORS_KEY = key_added("governor", GOVERNOR.key)
ANNS_KEY = key_added(ANN, key_of(ANN))
ANNS_ROLE = (roster.ROLES_SET, {"member": ANN, "roles": ["supervisor"]})
HISTORY = (CREATED, GOVERNORS_KEY, ANNS_KEY, ANNS_ROLE)


def tenant_stream(history):
    events = []
    for seq, (kind, body) in enumerate(history, 1):
        events.append(
            seal(Header(TENANT, seq, kind, "engine", START, events[-1].hash if events else ""), body, SALT)
        )
    return events


def export(manifest, *sessions, history=HISTORY, signer=GOVERNOR.key):
    """Each session is a list of events."""
    writer = ExportWriter(output := BytesIO(), TENANT)
    for events in (tenant_stream(history), *sessions):
        writer.stream(events[0].header.stream, len(events))
        for event in events:
            writer.event(event.stored)
        if manifest and events[0].header.stream == TENANT:
            writer.manifest(manifest)
    writer.close(signer)
    return output.getvalue()
