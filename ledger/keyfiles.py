"""Private keys, kept in the data folder and never in the database."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

from django.conf import settings

from stateward._record.signatures import SigningKey


def private_file(path: Path, make: Callable[[], bytes]) -> bytes:
    """The file's content. It is made on first use, readable by its owner alone."""
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent) as draft:
            draft.write(make())
            draft.flush()
            os.fsync(draft.fileno())
            # A link appears whole or not at all, and never replaces the file of a process that came first.
            with suppress(FileExistsError):
                os.link(draft.name, path)
    return path.read_bytes()


@cache
def signing_key(name: str) -> SigningKey:
    path = settings.STATEWARD_HOME / "keys" / f"{name}.pem"
    return SigningKey.from_pem(private_file(path, lambda: SigningKey().to_pem()))
