"""Ends the processes of a harness that was itself killed, frozen ones included."""

import os
import signal
import subprocess
import sys
from contextlib import suppress


class Undertaker:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__], stdin=subprocess.PIPE, bufsize=0, start_new_session=True
        )

    def watch(self, pid: int, last_signal: int) -> None:
        assert self._process.stdin
        self._process.stdin.write(b"%d %d\n" % (pid, last_signal))

    def forget(self, pid: int) -> None:
        """The pid is free again, and may come to be somebody else's."""
        self.watch(pid, 0)

    def close(self) -> None:
        self._process.communicate()


def _wait_and_bury() -> None:
    watched: dict[int, int] = {}
    for line in sys.stdin:  # ends when the harness does, however it does
        pid, last_signal = map(int, line.split())
        watched[pid] = last_signal
    for pid, last_signal in watched.items():
        if last_signal:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)
                os.kill(pid, last_signal)


if __name__ == "__main__":
    _wait_and_bury()
