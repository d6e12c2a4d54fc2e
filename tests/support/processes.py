"""Watching other processes from a test."""

import subprocess
import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def eventually(condition: Callable[[], Result], seconds: float = 20) -> Result:
    """Returns the condition's first true result."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(0.02)
    return result


def children_of(parent: int) -> dict[int, str]:
    """The command line of each living child, by pid."""
    return {pid: command for pid, (ppid, command) in _living().items() if ppid == parent}


def is_alive(pid: int) -> bool:
    return pid in _living()


def _living() -> dict[int, tuple[int, str]]:
    table = subprocess.check_output(["ps", "-Aww", "-o", "pid=,ppid=,stat=,args="], text=True)
    rows = (line.split(maxsplit=3) for line in table.splitlines())
    return {int(pid): (int(ppid), command) for pid, ppid, state, command in rows if not state.startswith("Z")}
