"""The workflow that a schema describes: an agent for each service, and a tool for each intent."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from benchmarks.dialogues.dataset import Dataset, Dialogue, Intent, Service
from benchmarks.dialogues.names import OPENING
from benchmarks.dialogues.script import Script
from stateward import (
    COMPLETED,
    Agent,
    Budget,
    EffectKey,
    Input,
    Keyed,
    ModelRequest,
    Policy,
    Proposal,
    Refused,
    Route,
    State,
    Tool,
    Workflow,
)
from stateward._codec import JsonObject, as_text
from stateward._loop.scripted import Line
from stateward.testing import ScriptedModel

# The least with which "yes, that one" can be understood: the exchange before it, with its results.
MEMORY = 2
_CONFIRMED = Policy(confirm=True, unless="True")
_TURN = "(turn)"


class Played(State):
    message: Input[str]
    first_agent: Input[str]
    turn: Input[int]
    """Tells a tool which recorded result to give. No agent reads it."""


def build_workflow(dataset: Dataset, dialogue_of: Callable[[str], int]) -> Workflow:
    """`dialogue_of` gives the index of the dialogue that a session plays."""
    names, services = dataset.names, dataset.services
    kinds: dict[str, Any] = {}
    for service in services:
        kinds[names.intent_slot(service)] = Proposal[str]
        kinds[names.values_slot(service)] = Proposal[Keyed[list[str]]]
    state: Any = type("Services", (Played,), {"__annotations__": kinds})

    def dialogue(session: str) -> Dialogue:
        return dataset.dialogues[dialogue_of(session)]

    @cache
    def script(session: str) -> Script:
        return Script(dialogue(session), names)

    def reply(request: ModelRequest) -> Line:
        return script(request.session).replies[request.node][request.turn]

    def result(service: str, arguments: JsonObject, key: EffectKey) -> object:
        frames = dialogue(key.session).turns[arguments[_TURN] + 1].frames
        frame = next(each for each in frames if each.service == service)
        if any(action.act == "NOTIFY_FAILURE" for action in frame.actions):
            raise Refused(f"It failed. {as_text(frame.service_results)}")
        return frame.service_results

    agents = [
        Agent(
            names.agents[name],
            instructions=_instructions(service),
            # Other services' slots too, since users carry values over without saying them again.
            reads=[Played.message, *(getattr(state, slot) for slot in kinds)],
            writes=[getattr(state, names.intent_slot(name)), getattr(state, names.values_slot(name))],
            tools=[
                _tool(names.tools[name, intent.name], service, intent, partial(result, name))
                for intent in service.intents
            ],
            handoffs=[agent for other, agent in names.agents.items() if other != name],
            then=COMPLETED,
            memory=MEMORY,
        )
        for name, service in services.items()
    ]
    opening = Route(
        OPENING, when={f"first_agent == '{each.name}'": each.name for each in agents}, otherwise=COMPLETED
    )
    most = 4 * len(agents) + 4
    return Workflow(
        "dialogues",
        state,
        start=OPENING,
        nodes=[opening, *agents],
        budget=Budget(steps=most, turns=most, tokens=10**12, prompt_tokens=10**6, reply_tokens=10**5),
        model=ScriptedModel(dict.fromkeys(names.agents.values(), reply)),
    )


def _instructions(service: Service) -> str:
    slots = ", ".join(slot.name for slot in service.slots)
    return f"{service.description}\nKeep the user's intent and these values up to date: {slots}."


def _tool(
    name: str, service: Service, intent: Intent, run: Callable[[JsonObject, EffectKey], object]
) -> Tool:
    described = {slot.name: slot.description for slot in service.slots}
    properties = {
        slot: {"type": "string", "description": described.get(slot, "")}
        for slot in (*intent.required_slots, *intent.optional_slots)
    }
    return Tool.from_schema(
        name,
        {"properties": properties, "required": list(dict.fromkeys(intent.required_slots))},
        run,
        description=intent.description,
        reads={_TURN: Played.turn},
        effect="idempotent" if intent.is_transactional else "none",
        gate=_CONFIRMED if intent.is_transactional else None,
    )
