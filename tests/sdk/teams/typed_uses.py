"""Read by mypy, never run. Each ignore marks a use that must be refused with that code."""

from datetime import timedelta
from typing import assert_type

from stateward import (
    COMPLETED,
    JOIN,
    Artifact,
    Fact,
    Input,
    Log,
    Parallel,
    State,
    Step,
    Workflow,
    each,
    read,
    rules,
    tool,
)


class S(State):
    jobs: Input[list[int]]
    rate: Fact[int] = rules(rises=True, max_age=timedelta(minutes=1))
    turn: Fact[str] = rules(transitions={None: ["idle"], "idle": {"busy"}})
    logs: Fact[Log[Artifact]]


@tool(writes=S.logs, effect="once", locks=["job:{job}"], concurrency=2)
def work(job: int = each(S.jobs), rate: int = read(S.rate)) -> Artifact:
    return Artifact(str(job * rate))


assert_type(each(S.logs), Artifact)
Workflow(
    "typed",
    S,
    start="all",
    invariants={"rate > 0": "It must be positive."},
    nodes=[
        Parallel("all", "work", over=S.jobs, tolerate=1, then=COMPLETED),
        Step("work", work, then=JOIN, unavailable=JOIN, resets=[S.rate]),
    ],
)

wrong_item: str = each(S.jobs)  # type: ignore[assignment]
each(S.rate)  # type: ignore[arg-type]
Parallel("all", "work", over="jobs", then=COMPLETED)  # type: ignore[arg-type]
rules(max_age=60)  # type: ignore[arg-type]
