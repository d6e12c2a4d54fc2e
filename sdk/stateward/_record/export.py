"""An export: one JSON object to a line, closed by the Governor's signature over all the bytes before it."""

from hashlib import sha256
from typing import BinaryIO

from stateward._codec import JsonObject, dumps
from stateward._manifest import Manifest
from stateward._record.events import Stored, header_hash
from stateward._record.signatures import SigningKey

EXPORT_FORMAT = 1


def encode_line(record: JsonObject) -> bytes:
    return dumps(record) + b"\n"


def export_digest(content_hash: str) -> str:
    return sha256(f"stateward/export/1\n{content_hash}".encode()).hexdigest()


class ExportWriter:
    """Write the tenant's stream first, and each manifest before the first session that pins it."""

    def __init__(self, output: BinaryIO, tenant: str) -> None:
        self._output = output
        self._content = sha256()
        self._write({"type": "export", "format": EXPORT_FORMAT, "tenant": tenant})

    def _write(self, record: JsonObject) -> None:
        line = encode_line(record)
        self._content.update(line)
        self._output.write(line)

    def manifest(self, manifest: Manifest) -> None:
        self._write({"type": "manifest", "digest": manifest.digest, "data": manifest.data.decode()})

    def stream(self, stream: str, events: int) -> None:
        self._write({"type": "stream", "id": stream, "events": events})

    def event(self, stored: Stored) -> None:
        self._write(
            {
                "type": "event",
                "hash": header_hash(stored.header),
                "header": stored.header.decode(),
                "salt": None if stored.salt is None else stored.salt.hex(),
                "body": None if stored.body is None else stored.body.decode(),
            }
        )

    def close(self, governor: SigningKey) -> None:
        content = self._content.hexdigest()
        signature = governor.sign([export_digest(content)])
        self._write({"type": "end", "sha256": content, "key": governor.id, "signature": signature})
