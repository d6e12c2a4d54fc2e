"""The data folder, STATEWARD_HOME, and the secret key kept in it."""

import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

from config.errors import SetupError


def home_path() -> Path:
    if chosen := os.environ.get("STATEWARD_HOME"):
        return Path(chosen).expanduser().absolute()
    data_home = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(data_home).expanduser().absolute() / "stateward"


def create_home(home: Path) -> None:
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (home / "secret_key").exists():
            _create_secret_key(home)
    except OSError as error:
        raise SetupError(
            f"Cannot keep data in {home}: {error.strerror}. Set STATEWARD_HOME to a folder you can write to."
        ) from error


def secret_key(home: Path) -> str:
    create_home(home)
    return (home / "secret_key").read_text().strip()


def _create_secret_key(home: Path) -> None:
    with tempfile.NamedTemporaryFile("w", dir=home) as draft:
        draft.write(secrets.token_urlsafe(48))
        draft.flush()
        os.fsync(draft.fileno())
        # A link appears whole or not at all, and never replaces the key of a process that came first.
        with suppress(FileExistsError):
            os.link(draft.name, home / "secret_key")
