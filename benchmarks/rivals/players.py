"""A contender's own process. It answers the harness's requests, a line of JSON each, on the socket at stdin.

The peers import this too, so it needs only the standard library. Times are those of the wall clock, which
every process shares with PostgreSQL.
"""

import asyncio
import inspect
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple
from uuid import uuid4

CONNECTIONS = 16
# Long enough for whatever led up to the gate to have gone quiet.
SECONDS_AT_THE_GATE = 0.04


class Run(NamedTuple):
    began: float
    ended: float
    sessions: list[str]


class Resumed(NamedTuple):
    submitted: float
    went_on: float
    session: str


class Player:
    """Each method is a request. In asyncio mode, each is a coroutine."""

    def open(self) -> Any:
        """Connects, and makes its tables."""

    def warm_up_for(self, steps: int, wait: float = 0) -> Any:
        """For one that has a workflow of its own for such a session. The peers have one loop for all."""

    def run(self, sessions: int, at_once: int, steps: int, wait: float) -> Any:
        """Takes new sessions to their end, and gives a Run."""
        raise NotImplementedError

    def resume(self) -> Any:
        """Takes a new session through a step, an approval and another step, and gives a Resumed."""
        raise NotImplementedError

    def stored(self, session: str) -> Any:
        """The values of a finished session, as the database has them."""
        raise NotImplementedError

    def settle(self) -> Any:
        """Returns once all that follows from the sessions so far has been written."""


class Threaded(Player):
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(max_workers=1000)

    def run(self, sessions: int, at_once: int, steps: int, wait: float) -> Run:
        names = [str(uuid4()) for _ in range(sessions)]
        waiting = iter(names)

        def work(lane: int) -> None:
            for name in waiting:
                self.session(lane, name, steps, wait)

        began = time.time()
        list((map if at_once == 1 else self._threads.map)(work, range(at_once)))
        return Run(began, time.time(), names)

    def resume(self) -> Resumed:
        self.go_to_gate(session := str(uuid4()))
        time.sleep(SECONDS_AT_THE_GATE)
        return Resumed(time.time(), self.approve(session), session)

    def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        """No two sessions are in one `lane` at a time, so it can choose a connection."""
        raise NotImplementedError

    def go_to_gate(self, session: str) -> None:
        raise NotImplementedError

    def approve(self, session: str) -> float:
        """When the step after the gate began."""
        raise NotImplementedError


class Awaited(Player):
    """The same as Threaded, with a task for each thread."""

    async def run(self, sessions: int, at_once: int, steps: int, wait: float) -> Run:
        names = [str(uuid4()) for _ in range(sessions)]
        waiting = iter(names)

        async def work(lane: int) -> None:
            for name in waiting:
                await self.session(lane, name, steps, wait)

        began = time.time()
        await asyncio.gather(*map(work, range(at_once)))
        return Run(began, time.time(), names)

    async def resume(self) -> Resumed:
        await self.go_to_gate(session := str(uuid4()))
        await asyncio.sleep(SECONDS_AT_THE_GATE)
        return Resumed(time.time(), await self.approve(session), session)

    async def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        raise NotImplementedError

    async def go_to_gate(self, session: str) -> None:
        raise NotImplementedError

    async def approve(self, session: str) -> float:
        raise NotImplementedError


def serve(player: Player) -> None:
    with socket.socket(fileno=0) as harness, harness.makefile() as requests, asyncio.Runner() as loop:
        for line in requests:
            name, *arguments = json.loads(line)
            answer = getattr(player, name)(*arguments)
            if inspect.iscoroutine(answer):
                answer = loop.run(answer)
            harness.sendall(json.dumps(answer).encode() + b"\n")
