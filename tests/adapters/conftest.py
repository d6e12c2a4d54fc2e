"""The frameworks run in an environment of their own, which cannot see this checkout. See scripts/adapters_env.sh."""

import fcntl
import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from functools import cache
from itertools import count
from pathlib import Path

import pytest

from tests.support.desk import desk  # noqa: F401

ROOT = Path(__file__).parents[2]
PROGRAMS = Path(__file__).with_name("programs")
QUIET = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}


def clean_env():
    return {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ} | QUIET


@pytest.fixture(scope="session")
def python():
    script = ROOT / "scripts/adapters_env.sh"
    with script.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run([script], check=True)
    return ROOT / "build/adapters/bin/python"


@pytest.fixture(scope="session")
def programs(python, tmp_path_factory):
    with ExitStack() as running:

        @cache
        def program(framework):
            log = tmp_path_factory.mktemp(framework) / "stderr"
            process = subprocess.Popen(
                [python, "-B", PROGRAMS / f"with_{framework}.py"],
                env=clean_env(),
                cwd=log.parent,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=running.enter_context(log.open("w")),
                text=True,
            )
            running.enter_context(process)
            running.callback(process.kill)
            return process, running.enter_context(log.open())

        yield program


class AgentRun:
    """One run of an agent. Each step is a new process, which has only what the last one saved."""

    def __init__(self, program, folder, job):
        self._process, self._log = program
        self._job, self.state = job, folder / "state"
        self.state.mkdir(parents=True)

    def step(self, **changes):
        [outcome] = self._take([self._job | {"state": str(self.state)} | changes])
        return outcome

    def step_and_forget(self, processes=1):
        """As if each process died before it saved the run. They run at the same time."""
        copies = [self.state.with_name(f"copy-{each}") for each in range(processes)]
        for copy in copies:
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(self.state, copy)
        return self._take([self._job | {"state": str(copy)} for copy in copies])

    def _take(self, jobs):
        files = [self.state.with_name(f"outcome-{each}") for each in range(len(jobs))]
        jobs = [job | {"outcome": str(file)} for job, file in zip(jobs, files, strict=True)]
        print(json.dumps(jobs), file=self._process.stdin, flush=True)
        codes = self._process.stdout.readline()
        print(self._log.read())
        return [
            {"exit": code} if code else json.loads(file.read_text())
            for code, file in zip(json.loads(codes), files, strict=True)
        ]


@pytest.fixture
def effects(tmp_path):
    """What the tools really did, in order."""
    log = tmp_path / "effects"
    log.touch()
    return lambda: log.read_text().splitlines()


@pytest.fixture
def agent(programs, desk, effects, tmp_path):  # noqa: F811
    """`agent("langchain awaited", first_turn, second_turn)`: the words after the framework switch options on."""
    numbers = count()

    def new_run(kind, *turns, **options):
        framework, *switches = kind.split()
        job = {"turns": turns, "env": desk.env, "effects": str(tmp_path / "effects")}
        job |= dict.fromkeys(switches, True) | options
        return AgentRun(programs(framework), tmp_path / f"run-{next(numbers)}", job)

    return new_run
