"""A LangChain agent whose tool waits for approval. Run it, answer in Stateward, and run it again."""

from collections.abc import Sequence
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from stateward.adapters.langchain import ApprovalMiddleware, held


class StandIn(GenericFakeChatModel):
    """In place of a real model: asks for a refund, then repeats what the tool said."""

    def bind_tools(self, tools: Sequence[Any], **_: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        call = ToolCall(name="refund", args={"order": "A-17", "amount": 120}, id="call_0")
        last = messages[-1]
        reply = AIMessage(last.text) if isinstance(last, ToolMessage) else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def refund(order: str, amount: int) -> str:
    """Pays money back to a customer."""
    return f"Refunded {amount} on order {order}."


with SqliteSaver.from_conn_string("langchain_refund.sqlite") as checkpoints:
    approvals = ApprovalMiddleware({"refund": True}, policy="refunds")
    agent = create_agent(
        StandIn(messages=iter([])), [refund], middleware=[approvals], checkpointer=checkpoints
    )
    config: RunnableConfig = {"configurable": {"thread_id": "ticket-1"}}
    paused = held(agent.get_state(config))
    result = agent.invoke(
        None if paused else {"messages": [{"role": "user", "content": "Refund A-17"}]}, config
    )

for call in held(result):
    print(f"{call.action} waits at {call.url}")
if not held(result):
    print(result["messages"][-1].text)
