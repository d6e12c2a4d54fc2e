"""Signed notes with Ed25519, as c2sp.org/signed-note defines them."""

import re
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from stateward._errors import RuleViolation
from stateward._record.signatures import SigningKey, read_public_key, write_public_key

_ED25519 = b"\1"
_KEY = re.compile(r"([^\s+]+)\+[0-9a-f]{8}\+([A-Za-z0-9+/]{44})")
_NOTE = re.compile(r"([^\0-\t\v-\x1f]*\n)\n((?:— [^\s+]+ [A-Za-z0-9+/]+={0,2}\n){1,100})")


@dataclass(frozen=True)
class NoteKey:
    """A public key under a name. Its text is a note's "verifier key"."""

    name: str
    public: str
    """As a SubjectPublicKeyInfo in base64, like every other key."""

    @classmethod
    def read(cls, text: str) -> "NoteKey":
        if found := _KEY.fullmatch(text):
            key = cls(found[1], write_public_key(Ed25519PublicKey.from_public_bytes(b64decode(found[2])[1:])))
            if str(key) == text:
                return key
        raise RuleViolation("bad_key", "A log's key is written NAME+ID+KEY, and this is not one.")

    def __str__(self) -> str:
        return f"{self.name}+{self._id.hex()}+{b64encode(self._typed).decode()}"

    @property
    def _key(self) -> Ed25519PublicKey:
        if not isinstance(key := read_public_key(self.public), Ed25519PublicKey):
            raise RuleViolation("bad_key", "A log's key must be Ed25519.")
        return key

    @property
    def _typed(self) -> bytes:
        return _ED25519 + self._key.public_bytes_raw()

    @property
    def _id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + self._typed).digest()[:4]

    def signed(self, note: str) -> bool:
        """Other keys' lines, such as a witness's, are passed over."""
        text, signatures = split_note(note)
        for line in signatures:
            _, name, encoded = line.split(" ")
            with suppress(InvalidSignature, ValueError):
                value = b64decode(encoded)
                if (name, value[:4], b64encode(value).decode()) == (self.name, self._id, encoded):
                    self._key.verify(value[4:], text.encode())
                    return True
        return False


def split_note(note: str) -> tuple[str, list[str]]:
    """The text, which nothing has vouched for yet, and the signature lines."""
    if not (found := _NOTE.fullmatch(note)):
        raise RuleViolation("tampered", "It is not a signed note.")
    return found[1], found[2].splitlines()


def sign_note(text: str, name: str, key: SigningKey) -> str:
    value = NoteKey(name, key.public)._id + key.sign_bytes(text.encode())
    return f"{text}\n— {name} {b64encode(value).decode()}\n"
