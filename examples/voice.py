"""A voice call, in which audio frames and the model race for whose turn it is.

The media server vouches for `turn` and `frame` as it hears the caller, sends each transcript as a `message`, and
plays a reply only while the turn is "speaking". Whoever loses a race is refused, so no illegal state is reached.
"""

from datetime import timedelta
from typing import Literal

from examples.scripted.voice import ASSISTANT
from stateward import COMPLETED, Agent, Budget, Fact, Input, State, Workflow, rules, tool

Turn = Literal["idle", "listening", "processing", "speaking", "disconnected"]

TURNS: dict[Turn | None, list[Turn]] = {
    None: ["idle"],
    "idle": ["listening", "disconnected"],
    "listening": ["processing", "idle", "disconnected"],
    "processing": ["speaking", "listening", "disconnected"],
    "speaking": ["idle", "listening", "disconnected"],
}


class Call(State):
    message: Input[str]
    turn: Fact[Turn] = rules(transitions=TURNS)
    frame: Fact[int] = rules(rises=True)  # so that a frame which arrives late cannot undo a newer one


@tool(writes=Call.turn, effect="none")
def take_the_floor() -> Turn:
    """Call this before you answer. It is refused if the caller has begun to speak again."""
    return "speaking"


voice = Workflow(
    "voice",
    Call,
    start="assistant",
    model=ASSISTANT,
    budget=Budget(idle=timedelta(minutes=10), step_time=timedelta(seconds=10)),
    nodes=[
        Agent(
            "assistant",
            instructions="You answer a shop's phone, briefly. Take the floor, then answer. If the caller has the "
            "floor, say only 'Mm-hm.' Finish once the call is disconnected.",
            reads=[Call.message, Call.turn],
            tools=[take_the_floor],
            then=COMPLETED,
            memory=4,
        )
    ],
)
