"""DBOS: a workflow of steps, called directly, which spares it a queue. An approval is a message."""

import os
import sys
import time
from uuid import uuid4

from dbos import DBOS, SetWorkflowID, WorkflowHandle, WorkflowHandleAsync

from benchmarks.rivals.players import Awaited, Threaded, serve
from benchmarks.rivals.work import awaited_value, new_value


@DBOS.step()
def add(wait: float = 0) -> str:
    return new_value(wait)


@DBOS.step()
def go_on() -> tuple[float, str]:
    return time.time(), new_value()


@DBOS.workflow()
def chain(steps: int, wait: float) -> None:
    for _ in range(steps):
        add(wait)


@DBOS.workflow()
def gated() -> float:
    add()
    if not DBOS.recv():
        raise TimeoutError
    return go_on()[0]


@DBOS.step()
async def add_async(wait: float = 0) -> str:
    return await awaited_value(wait)


@DBOS.step()
async def go_on_async() -> tuple[float, str]:
    return time.time(), new_value()


@DBOS.workflow()
async def chain_async(steps: int, wait: float) -> None:
    for _ in range(steps):
        await add_async(wait)


@DBOS.workflow()
async def gated_async() -> float:
    await add_async()
    if not await DBOS.recv_async():
        raise TimeoutError
    return (await go_on_async())[0]


def _launch() -> None:
    url = os.environ["DATABASE_URL"]
    DBOS(config={"name": "bench", "system_database_url": url, "executor_id": str(uuid4())})
    DBOS.launch()


def _stored(session: str) -> list[str]:
    status = DBOS.get_workflow_status(session)
    if status is None or status.status != "SUCCESS":
        return []
    steps = DBOS.list_workflow_steps(session)
    outputs = [step["output"] for step in steps if not step["function_name"].startswith("DBOS.")]
    return [output[1] if isinstance(output, tuple) else str(output) for output in outputs]


class WithThreads(Threaded):
    _at_gate: WorkflowHandle[float]

    def open(self) -> None:
        _launch()

    def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        with SetWorkflowID(session):
            chain(steps, wait)

    def go_to_gate(self, session: str) -> None:
        with SetWorkflowID(session):
            self._at_gate = DBOS.start_workflow(gated)

    def approve(self, session: str) -> float:
        DBOS.send(session, True)
        return self._at_gate.get_result()

    def stored(self, session: str) -> list[str]:
        return _stored(session)


class WithAsyncio(Awaited):
    _at_gate: WorkflowHandleAsync[float]

    def open(self) -> None:
        _launch()

    async def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        with SetWorkflowID(session):
            await chain_async(steps, wait)

    async def go_to_gate(self, session: str) -> None:
        with SetWorkflowID(session):
            self._at_gate = await DBOS.start_workflow_async(gated_async)

    async def approve(self, session: str) -> float:
        await DBOS.send_async(session, True)
        return await self._at_gate.get_result()

    def stored(self, session: str) -> list[str]:
        return _stored(session)


if __name__ == "__main__":
    serve(WithAsyncio() if sys.argv[-1] == "asyncio" else WithThreads())
