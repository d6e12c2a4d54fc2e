"""An installation that runs a fixture's workflows, at the fixture's time."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

from tests.support.installation import Installation

ROOT = Path(__file__).resolve().parents[2]


class Stage(Installation):
    def __init__(self, folder, fixture, moment):
        super().__init__(folder)
        shutil.copy(fixture / "workflows.py", folder)
        self.site = folder / "site"
        self.site.mkdir()
        self.env.update(PYTHONPATH=f"{self.site}:{ROOT}", STATEWARD_WORKFLOWS="workflows")
        seconds = (moment - datetime.now(UTC)).total_seconds()
        self.in_every_process(f"import tests.release.clock\ntests.release.clock.move({seconds})")

    def in_every_process(self, code):
        with (self.site / "sitecustomize.py").open("a") as file:
            print(code, file=file)

    def must_run(self, *arguments):
        result = self.run(*arguments, timeout=250)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def call(self, module, argument):
        """Runs a module's `main` inside the server."""
        return self.must_run(
            "shell", "--no-imports", "-c", f"import {module}; {module}.main({str(argument)!r})"
        )
