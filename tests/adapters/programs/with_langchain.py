from graphs import drive
from harness import calls_after, job, look_up, refund, serve
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from stateward.adapters.langchain import ApprovalMiddleware


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, *args, **kwargs):
        calls = calls_after(sum(isinstance(each, AIMessage) for each in messages))
        tool_calls = [ToolCall(name=name, args=arguments, id=call_id) for name, arguments, call_id in calls]
        self.messages = iter([AIMessage("" if calls else "Done.", tool_calls=tool_calls)])
        return super()._generate(messages, *args, **kwargs)


@wrap_tool_call
def supply_refund(request, handler):
    return handler(request.override(tool=tool(refund)))


def build(checkpoints):
    config = {
        "allowed_decisions": ["approve", "reject", *["edit"] * job.get("editable", True)],
        "description": lambda call, state, runtime: f"The customer of {call['args']['order']} asked.",
        "when": lambda request: request.tool_call["args"]["order"] != "small",
    }
    approvals = ApprovalMiddleware({"refund": config, "look_up": False}, policy="refunds")
    model, tools = Model(messages=iter([])), [refund, look_up]
    if job.get("dynamic"):
        return create_agent(model, [look_up], middleware=[approvals, supply_refund], checkpointer=checkpoints)
    if not job.get("tool_node"):
        return create_agent(model, tools, middleware=[approvals], checkpointer=checkpoints)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_node("tools", ToolNode(tools, wrap_tool_call=approvals.wrap_tool_call, handle_tool_errors=True))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(checkpoints)


def step():
    held, result = drive(build, {"messages": [("user", "Refund me.")]})
    return held, [each.text for each in result["messages"] if isinstance(each, ToolMessage)]


serve(step)
