"""What the auditor brings from elsewhere: a key that they trust, and a checkpoint that they kept."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from stateward._codec import JsonObject
from stateward._errors import RuleViolation
from stateward._record.log import Leaf, TreeHead
from stateward._record.notes import NoteKey
from stateward._verifier.lines import Lines

_LONGEST_NOTE = 64 * 1024
_EXPORT = b'{"type":"export"'


class Earlier(NamedTuple):
    note: str
    export: Path | None = None
    """With the leaves themselves, a difference can be traced to its session."""

    def leaves(self) -> Iterator[Leaf]:
        for record in _records(self.export, "leaf") if self.export else ():
            yield Leaf(record["stream"], record["seq"], record["hash"])


class Demands(NamedTuple):
    trust: NoteKey | None = None
    since: Earlier | None = None
    strict: bool = False


def _records(export: Path, kind: str) -> Iterator[JsonObject]:
    with export.open("rb") as file:
        lines = Lines(file)
        while isinstance(coming := lines.coming, str):
            record = lines.take(coming)
            if coming == kind:
                yield record
            if coming == "checkpoint":
                return


def _as_saved(path: Path) -> str:
    """Mail and editors add marks, carriage returns and blank lines, none of which a signature covers."""
    with path.open("rb") as file:
        data = file.read(_LONGEST_NOTE)
    encoding = "utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
    return "\n".join(line.rstrip() for line in data.decode(encoding, errors="replace").strip().splitlines())


def read_trusted_key(given: str) -> NoteKey:
    """The key itself, or the name of a file that holds it."""
    is_file = given.count("+") < 2 and Path(given).is_file()
    return NoteKey.read(_as_saved(Path(given)) if is_file else given.strip())


def read_earlier(path: Path) -> Earlier:
    """A checkpoint, or an earlier export."""
    with path.open("rb") as file:
        is_export = file.read(len(_EXPORT)) == _EXPORT
    if is_export:
        earlier = Earlier(next((str(each["note"]) for each in _records(path, "checkpoint")), ""), path)
    else:
        earlier = Earlier(_as_saved(path) + "\n")
    try:
        TreeHead.read(earlier.note)
    except RuleViolation:
        raise RuleViolation("bad_value", f"{path} is neither a checkpoint nor an export.") from None
    return earlier
