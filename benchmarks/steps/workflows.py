"""Chains of Steps, each of which appends 300 bytes that do not compress."""

import secrets

from stateward import COMPLETED, Budget, Fact, Log, State, Step, Workflow, tool


class Chain(State):
    values: Fact[Log[str]]


def random_value() -> str:
    return secrets.token_urlsafe(225)


add_value = tool(writes=Chain.values, effect="none")(random_value)


def chain(length: int) -> Workflow:
    names = [f"step{number}" for number in range(length)]
    nodes = [
        Step(name, add_value, then=then) for name, then in zip(names, [*names[1:], COMPLETED], strict=True)
    ]
    return Workflow(f"chain{length}", Chain, start=names[0], nodes=nodes, budget=Budget(steps=length))


short, medium, long = chain(12), chain(100), chain(1000)
CHAINS = {12: short, 100: medium, 1000: long}
