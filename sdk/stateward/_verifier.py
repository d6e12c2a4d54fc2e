"""Checks an export with nothing but its own bytes: the chains, the signatures, and `apply`'s rules."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import BinaryIO

import orjson

from stateward import _limits as limits
from stateward._codec import JsonObject
from stateward._engine.apply import apply
from stateward._engine.kinds import Kind
from stateward._engine.state import SessionState
from stateward._errors import RuleViolation, WorkflowError, require
from stateward._manifest import Manifest
from stateward._record.events import Event, Stored, header_hash, unseal
from stateward._record.export import EXPORT_FORMAT, encode_line, export_digest
from stateward._record.roster import Roster
from stateward._record.signatures import GOVERNOR, check_signature


class VerificationFailed(Exception):
    """The message names the place and what is wrong there."""


@dataclass
class Report:
    tenant: str = ""
    key: str = ""
    sessions: int = 0
    events: int = 0
    signatures: int = 0
    gated_effects: int = 0
    endings: int = 0


def verify(source: BinaryIO, on_bytes: Callable[[int], object] = lambda count: None) -> Report:
    reader = _Verifier(source, on_bytes)
    try:
        reader.run()
    except (RuleViolation, WorkflowError) as error:
        raise VerificationFailed(f"{reader.place} (line {reader.line}): {error}") from None
    except (AttributeError, LookupError, TypeError, ValueError, ArithmeticError, RecursionError):
        # The file is untrusted, so a field can be missing or of any type.
        raise VerificationFailed(f"{reader.place} (line {reader.line}): It is not well formed.") from None
    return reader.report


class _Verifier:
    def __init__(self, source: BinaryIO, on_bytes: Callable[[int], object]) -> None:
        self._on_bytes = on_bytes
        self.report = Report()
        self.place = "The start of the file"
        self.line = 0
        self._source = source
        self._content = sha256()
        self._content_before_line = self._content.copy()
        self._manifests: dict[str, Manifest] = {}
        self._sessions: set[str] = set()

    def run(self) -> None:
        opening = self._read("export")
        require(
            opening["format"] == EXPORT_FORMAT, "format", "Upgrade Stateward to read this export's format."
        )
        self.report.tenant = opening["tenant"]
        self.place = "The tenant's stream"
        roster = Roster(self.report.tenant)
        stream = self._read("stream")
        require(stream["id"] == roster.tenant, "tampered", "It is not the stream of this export's tenant.")
        for event in self._events("The tenant's stream", stream):
            roster.add(event)
        while True:
            self.place = f"After {self.place[0].lower()}{self.place[1:]}"
            record = self._read("manifest", "stream", "end")
            if record["type"] == "end":
                self._check_end(record, roster)
                return
            if record["type"] == "manifest":
                self._add_manifest(record)
            else:
                self._check_session(record, roster)

    def _read(self, *types: str) -> JsonObject:
        line = self._source.readline(limits.EXPORT_LINE_BYTES)
        self.line += 1
        self._on_bytes(len(line))
        require(line, "tampered", "The file ends here, too early." if self.line > 1 else "The file is empty.")
        self._content_before_line = self._content.copy()
        self._content.update(line)
        try:
            record: JsonObject = orjson.loads(line)
        except orjson.JSONDecodeError:
            record = {}
        if self.line == 1 and (line.startswith((b"\xef\xbb\xbf", b"\xff\xfe")) or line.endswith(b"\r\n")):
            raise RuleViolation(
                "tampered", "An editor has saved this file anew. Use the file as it was exported."
            )
        intact = isinstance(record, dict) and record.get("type") in types and encode_line(record) == line
        require(intact, "tampered", f"The line is not an unchanged {' or '.join(types)} line of an export.")
        return record

    def _events(self, name: str, stream: JsonObject) -> Iterator[Event]:
        require(stream["events"] > 0, "tampered", "A stream cannot be empty.")
        for seq in range(1, stream["events"] + 1):
            self.place = f"{name}, event {seq}"
            record = self._read("event")
            salt = None if record["salt"] is None else bytes.fromhex(record["salt"])
            body = None if record["body"] is None else record["body"].encode()
            stored = Stored(record["header"].encode(), salt, body)
            require(
                header_hash(stored.header) == record["hash"],
                "tampered",
                "The header does not match its hash.",
            )
            require(salt is None or salt.hex() == record["salt"], "tampered", "The salt was changed.")
            self.report.events += 1
            yield unseal(stored)

    def _add_manifest(self, record: JsonObject) -> None:
        self.place = f"Manifest {record['digest'][:12]}"
        manifest = Manifest.load(record["data"].encode())
        require(manifest.digest == record["digest"], "tampered", "The manifest does not match its digest.")
        self._manifests[manifest.digest] = manifest

    def _check_session(self, stream: JsonObject, roster: Roster) -> None:
        name = self.place = f"Session {stream['id'][:40]}"
        require(stream["id"] not in self._sessions, "tampered", "The session appears twice.")
        self._sessions.add(stream["id"])
        state: SessionState | None = None
        for event in self._events(name, stream):
            header = event.header
            if state is None:
                require(header.tenant == roster.tenant, "tampered", "The session belongs to another tenant.")
                require(header.manifest in self._manifests, "tampered", "Its manifest is not in the export.")
                state = SessionState(stream["id"], self._manifests[header.manifest])
            state = apply(state, event)
            roster.check(header)
            if header.kind == Kind.GATE_SIGNED and header.signature:
                limit = roster.limit(header.actor, header.signature.roster)
                require(event.body.get("limit") == limit, "tampered", "The signer had another limit then.")
            self.report.signatures += header.signature is not None
            self.report.gated_effects += header.kind == Kind.EFFECT_STARTED and bool(header.gate)
            self.report.endings += header.kind == Kind.SESSION_ENDED
        self.report.sessions += 1

    def _check_end(self, record: JsonObject, roster: Roster) -> None:
        self.place = "The closing signature"
        require(list(record) == ["type", "sha256", "key", "signature"], "tampered", "The line was changed.")
        content = self._content_before_line.hexdigest()
        require(record["sha256"] == content, "tampered", "The file is not the one that was signed.")
        public = roster.public_key(record["key"], GOVERNOR, roster.seq)
        check_signature(public, [export_digest(content)], record["signature"])
        require(not self._source.read(1), "tampered", "Something follows it.")
        self.report.key = record["key"]
