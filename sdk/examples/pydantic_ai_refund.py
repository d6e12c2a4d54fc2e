"""A Pydantic AI agent whose tool waits for approval. Run it, answer in Stateward, and run it again."""

from pathlib import Path

from pydantic_ai import (
    Agent,
    DeferredToolRequests,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel

from stateward.adapters.pydantic_ai import Approvals, held


def stand_in(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    """In place of a real model: asks for a refund, then repeats what the tool said."""
    if isinstance(last := messages[-1].parts[-1], ToolReturnPart):
        return ModelResponse([TextPart(last.model_response_str())])
    return ModelResponse([ToolCallPart("refund", {"order": "A-17", "amount": 120})])


agent = Agent(
    FunctionModel(stand_in),
    output_type=[str, DeferredToolRequests],
    capabilities=[Approvals(policy="refunds")],
)


@agent.tool_plain(requires_approval=True)
def refund(order: str, amount: int) -> str:
    """Pays money back to a customer."""
    return f"Refunded {amount} on order {order}."


saved = Path("pydantic_ai_refund.json")
if saved.exists():
    result = agent.run_sync(message_history=ModelMessagesTypeAdapter.validate_json(saved.read_bytes()))
else:
    result = agent.run_sync("Refund A-17")

if calls := held(result):
    saved.write_bytes(result.all_messages_json())
    for call in calls:
        print(f"{call.action} waits at {call.url}")
else:
    saved.unlink(missing_ok=True)
    print(result.output)
