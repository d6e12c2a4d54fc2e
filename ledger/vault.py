"""What a session keeps outside the ledger: artifacts, and secrets under a key that is not in the database."""

import hmac
import os
from functools import cache
from typing import IO

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.conf import settings

from ledger.artifacts import open_stored_artifact, store_artifact
from ledger.keyfiles import private_file
from ledger.models import Secret, Stream
from stateward import RuleViolation

_NONCE_BYTES = 12


@cache
def _key(purpose: str) -> bytes:
    return private_file(settings.STATEWARD_HOME / "keys" / f"{purpose}.key", lambda: os.urandom(32))


def keyed_digest(data: bytes) -> str:
    """Unlike a plain hash, it lets nobody who holds only the database test a guess."""
    return hmac.digest(_key("digests"), data, "sha256").hex()


class SessionVault:
    def __init__(self, session: str, tenant: str | None = None) -> None:
        """`tenant` saves a query, and lets a session keep artifacts before its stream exists."""
        self._session, self._tenant = session, tenant

    def keep(self, secret: str) -> str:
        reference = keyed_digest(f"secret\n{self._session}\n{secret}".encode())[:32]
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + AESGCM(_key("secrets")).encrypt(nonce, secret.encode(), self._place(reference))
        row = Secret(stream_id=self._session, reference=reference, sealed=sealed)
        Secret.objects.bulk_create([row], ignore_conflicts=True)
        return reference

    def fetch(self, reference: str) -> str:
        try:
            sealed = bytes(Secret.objects.get(stream_id=self._session, reference=reference).sealed)
            nonce, text = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
            return AESGCM(_key("secrets")).decrypt(nonce, text, self._place(reference)).decode()
        except (Secret.DoesNotExist, InvalidTag):
            raise RuleViolation(
                "secret_lost",
                "A secret is missing or was changed, or keys/secrets.key is not the one that sealed it.",
            ) from None

    def keep_artifact(self, content: IO[bytes], sha256: str) -> str:
        return store_artifact(self._artifact_name(sha256), content)

    def open_artifact(self, sha256: str) -> IO[bytes]:
        return open_stored_artifact(self._artifact_name(sha256))

    def _artifact_name(self, sha256: str) -> str:
        tenant = self._tenant or Stream.objects.values_list("tenant_id", flat=True).get(id=self._session)
        return f"{tenant}/{self._session}/{sha256}"

    def _place(self, reference: str) -> bytes:
        # Bound into the ciphertext, so that a row cannot be copied to another session.
        return f"{self._session}\n{reference}".encode()
