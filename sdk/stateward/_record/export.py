"""An export: one JSON object to a line, closed by the log's signature over all the bytes before it."""

from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256
from typing import NamedTuple

from stateward._codec import JsonObject, dumps, write_time
from stateward._record.events import Stored, header_hash
from stateward._record.log import Leaf
from stateward._record.signatures import SigningKey, digest_of

EXPORT_FORMAT = 1
CHUNK_BYTES = 768 * 1024


class Scope(NamedTuple):
    """What was asked for. With neither sessions nor a period, it is the whole tenant."""

    sessions: Sequence[str] = ()
    start: datetime | None = None
    end: datetime | None = None
    artifacts: bool = False

    @property
    def is_period(self) -> bool:
        return bool(self.start or self.end)

    @property
    def is_whole(self) -> bool:
        return not (self.sessions or self.is_period)

    def as_json(self) -> JsonObject:
        start, end = (moment and write_time(moment.astimezone(UTC)) for moment in (self.start, self.end))
        return {"sessions": list(self.sessions), "start": start, "end": end, "artifacts": self.artifacts}

    @classmethod
    def read(cls, found: JsonObject) -> "Scope":
        start, end = (
            datetime.fromisoformat(found[name]) if found[name] else None for name in ("start", "end")
        )
        return cls(found["sessions"], start, end, found["artifacts"])


def encode_line(record: JsonObject) -> bytes:
    return dumps(record) + b"\n"


def export_digest(content_hash: str) -> str:
    return digest_of("export", content_hash)


def _text(data: bytes) -> str:
    # Stored bytes are UTF-8 unless they were tampered with, and then their hash fails either way.
    return data.decode(errors="replace")


class ExportWriter:
    """Each method gives the next line. docs/format.md has their order."""

    def __init__(self) -> None:
        self._content = sha256()

    def _line(self, record: JsonObject) -> bytes:
        line = encode_line(record)
        self._content.update(line)
        return line

    def opening(self, tenant: str, scope: Scope) -> bytes:
        return self._line({"type": "export", "format": EXPORT_FORMAT, "tenant": tenant, **scope.as_json()})

    def manifest(self, digest: str, data: bytes) -> bytes:
        return self._line({"type": "manifest", "digest": digest, "data": _text(data)})

    def stream(self, stream: str, events: int) -> bytes:
        return self._line({"type": "stream", "id": stream, "events": events})

    def event(self, stored: Stored) -> bytes:
        return self._line(
            {
                "type": "event",
                "hash": header_hash(stored.header),
                "header": _text(stored.header),
                "salt": None if stored.salt is None else stored.salt.hex(),
                "body": None if stored.body is None else _text(stored.body),
            }
        )

    def leaf(self, position: int, leaf: Leaf) -> bytes:
        return self._line({"type": "leaf", "position": position, **leaf._asdict()})

    def checkpoint(self, note: str | None) -> bytes:
        return self._line({"type": "checkpoint", "note": note})

    def artifact(self, digest: str) -> bytes:
        return self._line({"type": "artifact", "sha256": digest})

    def chunk(self, data: bytes) -> bytes:
        return self._line({"type": "chunk", "data": b64encode(data).decode()})

    def closing(self, key: SigningKey) -> bytes:
        content = self._content.hexdigest()
        signature = key.sign([export_digest(content)])
        return self._line({"type": "end", "sha256": content, "key": key.id, "signature": signature})
