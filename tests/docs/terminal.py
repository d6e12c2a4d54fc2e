"""A shell that a page's commands are typed into."""

import os
import pty
import re
import shlex
import signal
import subprocess
from contextlib import suppress
from itertools import count

from tests.support.installation import SERVER
from tests.support.processes import eventually

# The pages' own hosts, port and folders are not the tests' to use. A public address is never dialled.
_NOT_OURS = re.compile(r"\b(?!stateward\.)\w+\.example\.com|:8000\b|/var/lib/")


class Terminal:
    """One bash in `folder`, so exports last. Any command that fails, fails the test."""

    def __init__(self, folder, env):
        self.folder, self._numbers = folder, count()
        self._keyboard, self._tty = pty.openpty()
        path = f"{SERVER.parent}{os.pathsep}{env['PATH']}"
        self._shell = subprocess.Popen(
            ["bash", "-eu", "-o", "pipefail"],
            cwd=folder,
            env={**env, "PATH": path, "no_proxy": "localhost,127.0.0.1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[self._tty],
            text=True,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._shell.pid, signal.SIGTERM)
        eventually(lambda: not self._has_processes(), 60)
        self._shell.communicate()
        os.close(self._keyboard)
        os.close(self._tty)

    def _has_processes(self):
        table = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
        return re.search(rf"^ *{self._shell.pid} +[^Z ]", table, re.MULTILINE)

    def use_tenant(self, tenant):
        """In the place of `default`."""
        self.run(f"""stateward-server() {{
            [ "$1" = keyfile ] || set -- "$@" --tenant {tenant.slug}
            command stateward-server "$@"
        }}""")

    def run(self, commands, *, typing=""):
        """Gives all that they printed."""
        return self._send(commands, typing).read_text()

    def start(self, commands, until):
        """Leaves them running, once they have printed those words."""
        output = self._send(f"({commands}\necho It has stopped) &", "")
        eventually(lambda: re.search(f"{re.escape(until)}|rror|It has stopped", output.read_text()), 120)
        assert until in output.read_text()
        return output.read_text

    def _send(self, commands, typing):
        assert not _NOT_OURS.search(commands), "put the test's own servers and folders in their place"
        script = self.folder / f".terminal-{self._shell.pid}-{next(self._numbers)}"
        output = script.with_suffix(".log")
        script.write_text(commands)
        os.write(self._keyboard, typing.encode())
        line = f". {shlex.quote(str(script))} <&{self._tty} >{shlex.quote(str(output))} 2>&1; echo done"
        print(line, file=self._shell.stdin, flush=True)
        assert self._shell.stdout.readline(), f"{commands}\nfailed:\n{output.read_text()}"
        return output
