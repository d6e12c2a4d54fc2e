"""A LangGraph node that waits for approval. Run it, answer in Stateward, and run it again."""

from typing import TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph

from stateward.adapters.langgraph import held, needs_approval
from stateward.client import NotApproved


class Ticket(TypedDict):
    order: str
    reply: str


@needs_approval(policy="refunds")
def refund(order: str, amount: int) -> str:
    return f"Refunded {amount} on order {order}."


def settle(state: Ticket) -> dict[str, str]:
    try:
        return {"reply": refund(state["order"], 120)}
    except NotApproved as answer:
        return {"reply": str(answer)}


with SqliteSaver.from_conn_string("langgraph_refund.sqlite") as checkpoints:
    graph = StateGraph(Ticket).add_node(settle).add_edge(START, "settle").compile(checkpoints)
    config: RunnableConfig = {"configurable": {"thread_id": "ticket-1"}}
    paused = held(graph.get_state(config))
    result = graph.invoke(None if paused else Ticket(order="A-17", reply=""), config)

for call in held(result):
    print(f"{call.action} waits at {call.url}")
if not held(result):
    print(result["reply"])
