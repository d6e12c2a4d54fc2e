"""A small Git repository for the review example, made afresh for each session."""

import os
import subprocess
import sys
from pathlib import Path

from examples.folders import example_path

SOURCE = "prices.py"
_FILES = {
    SOURCE: "def discounted(cents, percent):\n    raise NotImplementedError\n",
    "test_prices.py": """import unittest
from prices import discounted


class Discounts(unittest.TestCase):
    def test_ten_percent_off(self):
        self.assertEqual(discounted(1990, 10), 1791)
""",
}


def _run(folder: Path, *command: str) -> subprocess.CompletedProcess[str]:
    # The command inherits none of the server's secrets.
    bare = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
    return subprocess.run(
        command,
        cwd=folder,
        env=bare,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=60,
        check=False,
    )


def git(folder: Path, *arguments: str) -> str:
    result = _run(
        folder, "git", "-c", "user.name=Example", "-c", "user.email=example@example.invalid", *arguments
    )
    result.check_returncode()
    return result.stdout


def commit(folder: Path, files: dict[str, str], message: str) -> None:
    """Committing the same content twice makes one commit."""
    for name, text in files.items():
        (folder / name).write_text(text)
    git(folder, "add", *files)
    if git(folder, "status", "--porcelain"):
        git(folder, "commit", "--message", message)


def repository_of(session: str) -> Path:
    folder = example_path(f"review-{session}")
    if not (folder / ".git" / "refs" / "tags" / "base").exists():
        folder.mkdir(exist_ok=True)
        git(folder, "init")
        commit(folder, _FILES, "Start")
        git(folder, "tag", "base")
    return folder


def run_tests(folder: Path) -> tuple[bool, str]:
    result = _run(folder, sys.executable, "-B", "-m", "unittest", "--verbose")
    # Code that exits early, or hides the tests, also gives exit code 0.
    return result.returncode == 0 and "Ran 1 test" in result.stdout, result.stdout
