# mypy: allow-untyped-calls, allow-any-generics
"""Apache Burr: one action in a loop, with its PostgreSQL persisters and without its tracker.

At the gate it halts. An approval loads the application from the database, and is an action of its own.
"""

import os
import sys
import time
from typing import Any
from urllib.parse import urlsplit

from burr.core import ApplicationBuilder, Graph, GraphBuilder, State, action, when
from burr.integrations.persisters.b_asyncpg import AsyncPostgreSQLPersister
from burr.integrations.persisters.b_psycopg2 import PostgreSQLPersister

from benchmarks.rivals.players import CONNECTIONS, Awaited, Threaded, serve
from benchmarks.rivals.work import awaited_value, new_value


def _with_value(state: State, value: str) -> State:
    return state.append(values=value).update(left=state["left"] - 1)


@action(reads=["values", "left", "wait"], writes=["values", "left"])
def add(state: State) -> State:
    return _with_value(state, new_value(state["wait"]))


@action(reads=[], writes=["approved"])
def review(state: State, approved: bool) -> State:
    return state.update(approved=approved)


@action(reads=["values"], writes=["values", "went_on"])
def go_on(state: State) -> State:
    return state.update(went_on=time.time()).append(values=new_value())


# Under asyncio, Burr would store the state from before a plain function, and so lose its result.
@action(reads=["values", "left", "wait"], writes=["values", "left"])
async def add_async(state: State) -> State:
    return _with_value(state, await awaited_value(state["wait"]))


@action(reads=[], writes=["approved"])
async def review_async(state: State, approved: bool) -> State:
    return state.update(approved=approved)


@action(reads=["values"], writes=["values", "went_on"])
async def go_on_async(state: State) -> State:
    return state.update(went_on=time.time()).append(values=new_value())


def _graphs(adding: Any, reviewing: Any, going_on: Any) -> tuple[Graph, Graph]:
    # The last step is an action of its own, so that the run halts without a further commit.
    chain = GraphBuilder().with_actions(add=adding, last=adding)
    gated = GraphBuilder().with_actions(add=adding, review=reviewing, go_on=going_on)
    return (
        chain.with_transitions(("add", "last", when(left=1)), ("add", "add")).build(),
        gated.with_transitions(("add", "review"), ("review", "go_on", when(approved=True))).build(),
    )


def _application(graph: Graph, session: str, persister: Any) -> ApplicationBuilder:
    builder: ApplicationBuilder = ApplicationBuilder().with_graph(graph).with_state_persister(persister)
    return builder.with_identifiers(app_id=session, partition_key="bench")


def _new(graph: Graph, session: str, persister: Any, steps: int = 1, wait: float = 0) -> ApplicationBuilder:
    return (
        _application(graph, session, persister)
        .with_state(values=[], left=steps, wait=wait)
        .with_entrypoint("add")
    )


def _loaded(graph: Graph, session: str, persister: Any) -> ApplicationBuilder:
    return _application(graph, session, persister).initialize_from(
        persister, resume_at_next_action=True, default_state={}, default_entrypoint="add"
    )


def _database() -> dict[str, Any]:
    url = urlsplit(os.environ["DATABASE_URL"])
    account = {"user": url.username, "password": url.password}
    return {"db_name": url.path[1:], "host": url.hostname, "port": url.port, **account}


class WithThreads(Threaded):
    def open(self) -> None:
        self._chain, self._gated = _graphs(add, review, go_on)
        self._lanes = [PostgreSQLPersister.from_values(**_database()) for _ in range(CONNECTIONS)]
        for persister in self._lanes:
            persister.initialize()

    def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        _new(self._chain, session, self._lanes[lane % CONNECTIONS], steps, wait).build().run(
            halt_after=["last"]
        )

    def go_to_gate(self, session: str) -> None:
        _new(self._gated, session, self._lanes[0]).build().run(halt_before=["review"])

    def approve(self, session: str) -> float:
        application = _loaded(self._gated, session, self._lanes[0]).build()
        *_, state = application.run(halt_after=["go_on"], inputs={"approved": True})
        return float(state["went_on"])

    def stored(self, session: str) -> list[str]:
        found = self._lanes[0].load("bench", session)
        self._lanes[
            0
        ].connection.rollback()  # or its open transaction would hold up the next process's tables
        return list(found["state"]["values"]) if found else []


class WithAsyncio(Awaited):
    async def open(self) -> None:
        self._chain, self._gated = _graphs(add_async, review_async, go_on_async)
        # A connection of its own is faster than the pool, but tasks cannot share one.
        self._lanes = [await AsyncPostgreSQLPersister.from_values(**_database()) for _ in range(CONNECTIONS)]
        self._pool = await AsyncPostgreSQLPersister.from_values(**_database(), use_pool=True)
        for persister in [*self._lanes, self._pool]:
            await persister.initialize()

    async def session(self, lane: int, session: str, steps: int, wait: float) -> None:
        persister = self._lanes[lane] if lane < CONNECTIONS else self._pool
        application = await _new(self._chain, session, persister, steps, wait).abuild()
        await application.arun(halt_after=["last"])

    async def go_to_gate(self, session: str) -> None:
        application = await _new(self._gated, session, self._lanes[0]).abuild()
        await application.arun(halt_before=["review"])

    async def approve(self, session: str) -> float:
        application = await _loaded(self._gated, session, self._lanes[0]).abuild()
        *_, state = await application.arun(halt_after=["go_on"], inputs={"approved": True})
        return float(state["went_on"])

    async def stored(self, session: str) -> list[str]:
        found = await self._lanes[0].load("bench", session)
        return list(found["state"]["values"]) if found else []


if __name__ == "__main__":
    serve(WithAsyncio() if sys.argv[-1] == "asyncio" else WithThreads())
