"""A tenant's log: its leaves, and its checkpoints (c2sp.org/tlog-checkpoint)."""

import re
from base64 import b64decode, b64encode
from typing import NamedTuple

from stateward._errors import RuleViolation
from stateward._record.notes import NoteKey, sign_note, split_note
from stateward._record.signatures import SigningKey

_CHECKPOINT = re.compile(r"stateward/([^\s+]+)\n([1-9][0-9]{0,17})\n([A-Za-z0-9+/]{43}=)\n")


class Leaf(NamedTuple):
    """A stream's head when it was sealed. Through the chain, it stands for every event up to there."""

    stream: str
    seq: int
    hash: str

    def __bytes__(self) -> bytes:
        return f"stateward/leaf/1\n{self.stream}\n{self.seq}\n{self.hash}".encode()


def note_key(tenant: str, public: str) -> NoteKey:
    return NoteKey(f"stateward/{tenant}", public)


class TreeHead(NamedTuple):
    """What a checkpoint says."""

    tenant: str
    size: int
    root: bytes

    @classmethod
    def read(cls, note: str) -> "TreeHead":
        """Checks no signature."""
        if not (found := _CHECKPOINT.fullmatch(split_note(note)[0])):
            raise RuleViolation("tampered", "It is not a checkpoint of a Stateward log.")
        return cls(found[1], int(found[2]), b64decode(found[3]))

    def sign(self, key: SigningKey) -> str:
        origin = note_key(self.tenant, key.public).name
        return sign_note(f"{origin}\n{self.size}\n{b64encode(self.root).decode()}\n", origin, key)
