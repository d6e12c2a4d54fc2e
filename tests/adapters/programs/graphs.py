"""Drives a graph on SQLite checkpoints, blocking or awaited."""

import asyncio

from harness import job
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from stateward.adapters.langgraph import held

CONFIG = {"configurable": {"thread_id": "ticket"}}


def _input(snapshot, first):
    if not snapshot.created_at:
        return first
    if job.get("forge"):
        return Command(resume={each.id: {"type": "approve"} for each in snapshot.interrupts})
    return None


def drive(build, first):
    async def awaited():
        async with AsyncSqliteSaver.from_conn_string("checkpoints") as checkpoints:
            graph = build(checkpoints)
            return await graph.ainvoke(_input(await graph.aget_state(CONFIG), first), CONFIG)

    if job.get("no_checkpointer"):
        result = build(None).invoke(first, CONFIG)
    elif job.get("awaited"):
        result = asyncio.run(awaited())
    else:
        with SqliteSaver.from_conn_string("checkpoints") as checkpoints:
            graph = build(checkpoints)
            result = graph.invoke(_input(graph.get_state(CONFIG), first), CONFIG)
    return held(result), result
