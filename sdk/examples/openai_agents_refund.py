"""An OpenAI Agents SDK agent whose tool waits for approval. Run it, answer in Stateward, and run it again."""

import asyncio
from pathlib import Path

from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call

from agents import Agent, function_tool, set_tracing_disabled
from stateward.adapters.openai_agents import needs_approval, resume, start


def stand_in(call: ModelCall) -> ModelStep:
    """In place of a real model: asks for a refund, then repeats what the tool said."""
    if said := call.input[-1].get("output"):
        return ModelStep(output=[assistant_message(said)])
    return ModelStep(output=[function_call("refund", {"order": "A-17", "amount": 120}, call_id="call_0")])


@needs_approval(policy="refunds")
@function_tool
def refund(order: str, amount: int) -> str:
    """Pays money back to a customer."""
    return f"Refunded {amount} on order {order}."


set_tracing_disabled(True)
agent = Agent("support", model=ScriptedModel([ModelStep.respond(stand_in)] * 2), tools=[refund])

saved = Path("openai_agents_refund.json")
run = asyncio.run(resume(agent, saved.read_text("utf-8")) if saved.exists() else start(agent, "Refund A-17"))

if run.held:
    saved.write_text(run.to_string(), "utf-8")
    for call in run.held:
        print(f"{call.action} waits at {call.url}")
else:
    saved.unlink(missing_ok=True)
    print(run.result.final_output)
