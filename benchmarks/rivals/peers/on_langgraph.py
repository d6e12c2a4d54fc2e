"""LangGraph: one node in a loop, with a checkpoint committed before the next step. The gate is an interrupt.

A saver has one lock around its connection, so each lane has a saver of its own.
"""

import operator
import os
import sys
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack, ExitStack
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from benchmarks.rivals.players import CONNECTIONS, Awaited, Threaded, serve
from benchmarks.rivals.work import awaited_value, new_value

Values = dict[str, Any]


def _extend(values: list[str], writes: Sequence[list[str]]) -> list[str]:
    return values + [value for write in writes for value in write]


class Settings(TypedDict):
    steps: int
    wait: float
    went_on: float


class Whole(Settings):
    values: Annotated[list[str], operator.add]


class Delta(Settings):
    values: Annotated[list[str], DeltaChannel(_extend)]


# LangGraph would take a more exact annotation for a schema of the node's own.
def add(state: Any) -> Values:
    return {"values": [new_value(state["wait"])]}


def onward(state: Any) -> str:
    return "add" if len(state["values"]) < state["steps"] else END


def review(state: Any) -> None:
    if not interrupt("Go on?"):
        raise ValueError("It was not approved.")


def go_on(state: Any) -> Values:
    return {"went_on": time.time(), "values": [new_value()]}


# Under asyncio, a plain function would be sent to a thread.
async def add_async(state: Any) -> Values:
    return {"values": [await awaited_value(state["wait"])]}


async def onward_async(state: Any) -> str:
    return onward(state)


async def review_async(state: Any) -> None:
    review(state)


async def go_on_async(state: Any) -> Values:
    return go_on(state)


def _graphs(savers: Sequence[Any], *functions: Any) -> tuple[list[Any], Any]:
    """A chain for each saver, and the graph with a gate."""
    adding, routing, reviewing, going_on = functions
    schema: Any = Delta if "delta" in sys.argv else Whole
    chain = StateGraph(schema).add_node("add", adding).add_edge(START, "add")
    chain.add_conditional_edges("add", routing, ["add", END])
    gated = StateGraph(schema).add_sequence([("add", adding), ("review", reviewing), ("go_on", going_on)])
    return [chain.compile(saver) for saver in savers], gated.add_edge(START, "add").compile(savers[0])


def _thread(session: str) -> RunnableConfig:
    return {"configurable": {"thread_id": session}, "recursion_limit": 2000}


class WithThreads(Threaded):
    def open(self) -> None:
        self._kept, url = ExitStack(), os.environ["DATABASE_URL"]
        savers = [self._kept.enter_context(PostgresSaver.from_conn_string(url)) for _ in range(CONNECTIONS)]
        savers[0].setup()
        self._chains, self._gated = _graphs(savers, add, onward, review, go_on)

    def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        self._chains[lane % CONNECTIONS].invoke(
            {"steps": steps, "wait": wait}, _thread(session), durability="sync"
        )

    def go_to_gate(self, session: str) -> None:
        self._gated.invoke({"wait": 0}, _thread(session), durability="sync")

    def approve(self, session: str) -> float:
        return float(self._gated.invoke(Command(resume=True), _thread(session), durability="sync")["went_on"])

    def stored(self, session: str) -> list[str]:
        return list(self._chains[0].get_state(_thread(session)).values["values"])


class WithAsyncio(Awaited):
    async def open(self) -> None:
        self._kept, url = AsyncExitStack(), os.environ["DATABASE_URL"]
        savers = [
            await self._kept.enter_async_context(AsyncPostgresSaver.from_conn_string(url))
            for _ in range(CONNECTIONS)
        ]
        await savers[0].setup()
        self._chains, self._gated = _graphs(savers, add_async, onward_async, review_async, go_on_async)

    async def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        chain = self._chains[lane % CONNECTIONS]
        await chain.ainvoke({"steps": steps, "wait": wait}, _thread(session), durability="sync")

    async def go_to_gate(self, session: str) -> None:
        await self._gated.ainvoke({"wait": 0}, _thread(session), durability="sync")

    async def approve(self, session: str) -> float:
        state = await self._gated.ainvoke(Command(resume=True), _thread(session), durability="sync")
        return float(state["went_on"])

    async def stored(self, session: str) -> list[str]:
        return list((await self._chains[0].aget_state(_thread(session))).values["values"])


if __name__ == "__main__":
    serve(WithAsyncio() if sys.argv[-1] == "asyncio" else WithThreads())
