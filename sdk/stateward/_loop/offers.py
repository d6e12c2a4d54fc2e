"""The tools that an agent's model is offered: its own, and those for proposing and leaving."""

from stateward._codec import JsonObject
from stateward._engine.decide.agents import offered_calls
from stateward._loop.models import ToolOffer
from stateward._manifest import FINISH, HANDOFF_PREFIX, MESSAGE_SLOT, PROPOSE, AgentSpec, Manifest


def offers(manifest: Manifest, agent: AgentSpec) -> list[ToolOffer]:
    return [_offer(manifest, agent, name) for name in offered_calls(agent)]


def _offer(manifest: Manifest, agent: AgentSpec, name: str) -> ToolOffer:
    if name == PROPOSE:
        writes = {slot: manifest.slots[slot].written for slot in agent.writes}
        return ToolOffer(name, "Record what you have worked out. Give only what changed.", _object(writes))
    if name == FINISH:
        farewell = {MESSAGE_SLOT: {"type": "string", "description": "What to tell the customer."}}
        return ToolOffer(name, "End your part of the work.", _object(farewell if agent.chats else {}))
    if name.startswith(HANDOFF_PREFIX):
        return ToolOffer(name, f"Pass the work to {name.removeprefix(HANDOFF_PREFIX)}.", _object({}))
    tool = manifest.tools[name]
    return ToolOffer(name, tool.description, tool.parameters)


def _object(properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "additionalProperties": False}
