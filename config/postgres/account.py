"""The system account that runs PostgreSQL, which refuses to run as root."""

import os
import pwd
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from config.errors import SetupError


@dataclass(frozen=True)
class Account:
    """Another user's ids, or none to stay who we are."""

    ids: tuple[int, int] | None = None

    def give(self, folder: Path) -> None:
        if self.ids:
            os.chown(folder, *self.ids)

    def path_to(self, folder: Path, descriptor: int) -> str:
        """An inherited descriptor lets the other user in, while every parent folder stays closed to them."""
        return f"/proc/self/fd/{descriptor}" if self.ids and Path("/proc/self/fd").is_dir() else str(folder)

    def process_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {
            "cwd": "/",
            # PGDATA and its kin are meant for some other cluster.
            "env": {name: value for name, value in os.environ.items() if not name.startswith("PG")}
            | {"LC_ALL": "C"},
            # Ctrl-C must reach PostgreSQL only through us, after its clients have stopped.
            "start_new_session": True,
        }
        if self.ids:
            options |= {"user": self.ids[0], "group": self.ids[1], "extra_groups": []}
        return options


def account_for(data: Path) -> Account:
    if os.geteuid() != 0:
        return Account()
    if data.exists() and (status := data.stat()).st_uid != 0:
        return Account((status.st_uid, status.st_gid))
    for name in ("postgres", "nobody"):
        with suppress(KeyError):
            user = pwd.getpwnam(name)
            return Account((user.pw_uid, user.pw_gid))
    raise SetupError("PostgreSQL cannot run as root. Add a user named postgres, or run as another user.")
