"""A worker's threads. One that hangs is written off and replaced, and none can hold up the process's exit."""

import logging
from collections import deque
from collections.abc import Callable
from threading import Condition, Thread, current_thread

from django.db import connections

logger = logging.getLogger(__name__)

Job = Callable[[], object]


class Crew:
    def __init__(self) -> None:
        self.size = 0
        self.draining = False
        self._change = Condition()
        self._jobs: deque[Job] = deque()
        self._busy: set[Thread] = set()
        self._hung: set[Thread] = set()

    @property
    def idle(self) -> int:
        """Negative while jobs wait for a thread."""
        return self.size - len(self._busy) - len(self._jobs)

    @property
    def hung(self) -> int:
        return len(self._hung)

    def start(self, size: int) -> None:
        self.size = size
        for _ in range(size):
            self._hire()

    def give(self, job: Job) -> None:
        with self._change:
            if not self.draining:
                self._jobs.append(job)
                self._change.notify()

    def write_off(self, thread: Thread) -> None:
        with self._change:
            if thread in self._busy:
                self._busy.remove(thread)
                self._hung.add(thread)
                self._hire()

    def drain(self) -> None:
        """Begin nothing more. What was waiting is still in PostgreSQL, where a sweeper finds it."""
        with self._change:
            self.draining = True
            self._jobs.clear()

    def _hire(self) -> None:
        Thread(target=self._work, name="stateward-step", daemon=True).start()

    def _work(self) -> None:
        me = current_thread()
        while True:
            with self._change:
                self._change.wait_for(lambda: self._jobs)
                job = self._jobs.popleft()
                self._busy.add(me)
            _run(job)
            with self._change:
                self._busy.discard(me)
                if me in self._hung:
                    self._hung.remove(me)
                    return


def _run(job: Job) -> None:
    try:
        try:
            job()
        finally:
            connections.close_all()  # there are more threads than pooled connections
    except BaseException as error:  # a tool may call sys.exit()
        logger.error("A job failed (%s), and will be tried again.", type(error).__name__, exc_info=error)


crew = Crew()
