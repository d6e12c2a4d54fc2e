"""A model's turn: reserving its cost, recording its reply, and judging each call that it makes."""

from stateward import _limits as limits
from stateward._codec import JsonObject, shorten, text_within
from stateward._engine.apply.agents import check_may_propose, is_leaving, overspend
from stateward._engine.commands import AskModel, RecordReply
from stateward._engine.decide import gates
from stateward._engine.decide.draft import Draft
from stateward._engine.kinds import Kind
from stateward._engine.queries import events_behind, gate_for, missing_reads, tool_of
from stateward._engine.state import Branch, Call, SessionState
from stateward._errors import RuleViolation, require
from stateward._manifest import FINISH, HANDOFF_PREFIX, MESSAGE_SLOT, PROPOSE, AgentSpec
from stateward._manifest_checks import suggest

# Refusals that are no fault of the model's, so they do not use up its repair turns.
_BLAMELESS = {"wait"}


def _agent_at(state: SessionState, branch: Branch) -> AgentSpec:
    if (agent := state.manifest.agent(branch.node)) is None:
        raise RuleViolation("stale", "The branch has moved on since.")
    return agent


def ask_model(draft: Draft, command: AskModel) -> None:
    state = draft.state
    branch = state.branch(command.branch)
    agent = _agent_at(state, branch)
    require(not _outdated(state, agent, command.as_of), "stale", "The prompt was built from an older state.")
    if broken := overspend(state, command.tokens, command.money):
        draft.escalate(branch, *broken)
        return
    body = {
        "node": branch.node,
        "model": command.model,
        "prompt": command.prompt,
        "tokens": command.tokens,
        "money": command.money,
    }
    draft.emit(Kind.MODEL_ASKED, body, branch, read=events_behind(state, agent.reads))


def _outdated(state: SessionState, agent: AgentSpec, as_of: int) -> bool:
    message = state.cells.get(MESSAGE_SLOT)
    if agent.chats and message and message.seq > as_of:
        return True
    return any(cell.seq > as_of for slot in agent.reads if (cell := state.cells.get(slot)))


def record_reply(draft: Draft, command: RecordReply) -> None:
    branch = draft.state.branch(command.branch)
    agent = _agent_at(draft.state, branch)
    require(branch.reservation and branch.reservation.seq == command.asked, "stale", "The reply is too late.")
    body: JsonObject = {
        "text": command.text,
        "calls": command.calls,
        "input_tokens": command.input_tokens,
        "output_tokens": command.output_tokens,
        "money": command.money,
    }
    if fault := command.fault or _fault_in(agent, command):
        body["fault"] = fault
    kind = Kind.MODEL_DISCARDED if _outdated(draft.state, agent, command.asked) else Kind.MODEL_REPLIED
    draft.emit(kind, body, branch, actor=f"agent:{branch.node}", read=(command.asked,))


def _fault_in(agent: AgentSpec, reply: RecordReply) -> str:
    if reply.calls or (agent.chats and reply.text.strip()):
        return ""
    if agent.chats:
        return "Your reply was empty. Answer the customer, or call a tool."
    return "Nobody reads your text here. Call one of your tools."


def advance_agent(draft: Draft, branch: Branch, agent: AgentSpec) -> None:
    if not branch.calls:
        if branch.faults > draft.state.manifest.budget.retries:
            last = next(turn.text for turn in reversed(branch.scratch) if not turn.ok)
            draft.escalate(
                branch, "invalid_output", f"{branch.node} kept giving invalid output. Last: {last}"
            )
        return
    call = branch.calls[0]
    if call.gate:
        return
    try:
        _judge(draft, branch, agent, call)
    except RuleViolation as violation:
        body = {
            "node": branch.node,
            "tool": call.name,
            "code": violation.code,
            "reason": shorten(violation.reason),
            "fault": violation.code not in _BLAMELESS,
        }
        draft.emit(Kind.CALL_REFUSED, body, branch)


def offered_calls(agent: AgentSpec) -> list[str]:
    return [
        *agent.tools,
        *([PROPOSE] if agent.writes else []),
        *(HANDOFF_PREFIX + target for target in agent.handoffs),
        *([FINISH] if agent.then else []),
    ]


def _judge(draft: Draft, branch: Branch, agent: AgentSpec, call: Call) -> None:
    """Carry out a call that needs no tool, open a gate for one that does, or raise the reason to refuse it."""
    state, offered = draft.state, offered_calls(agent)
    if call.name == PROPOSE:
        for slot in call.args:
            check_may_propose(state, branch, agent, slot)
    if call.name not in offered:
        raise RuleViolation(
            "undeclared_tool", f"There is no tool {call.name!r}. {suggest(call.name, offered)}"
        )
    require(not call.error, "bad_value", call.error)
    tool = tool_of(state, branch, call)
    if tool is None:
        _carry_out(draft, branch, agent, call)
        return
    require(
        not call.args.keys() & tool.reads.keys(), "bad_value", "That argument comes from the state, not you."
    )
    tool.checker.check(call.args, call.name)
    if missing := missing_reads(state, tool):
        raise RuleViolation("missing", f"{call.name} cannot run until {', '.join(missing)} is known.")
    if state.manifest.decision_spent_by(tool) and not gate_for(state, call):
        raise RuleViolation("no_decision", f"{call.name} needs a signed Decision that is not yet spent.")
    if tool.gate:
        gates.open_gate(draft, branch)


def _carry_out(draft: Draft, branch: Branch, agent: AgentSpec, call: Call) -> None:
    state, values = draft.state, dict(call.args)
    body: JsonObject = {"node": branch.node}
    if call.name == FINISH and agent.chats and (said := values.pop(MESSAGE_SLOT, None)):
        body["said"] = text_within(said, limits.MESSAGE_CHARACTERS, "The message")
    for slot, value in values.items():
        check_may_propose(state, branch, agent, slot)
        state.manifest.slots[slot].checker.check(value, slot)
    if is_leaving(call.name):
        _check_free_to_leave(state, branch, agent)
    kind = {PROPOSE: Kind.PROPOSAL_MADE, FINISH: Kind.AGENT_FINISHED}.get(call.name, Kind.AGENT_HANDED_OFF)
    if kind == Kind.AGENT_HANDED_OFF:
        body["to"] = call.name.removeprefix(HANDOFF_PREFIX)
    draft.emit(kind, body | {"values": values}, branch, actor=f"agent:{branch.node}", slots=tuple(values))


def _check_free_to_leave(state: SessionState, branch: Branch, agent: AgentSpec) -> None:
    require(not (agent.chats and state.unheard), "wait", "The customer has written again. Read that first.")
    for turn in reversed(branch.scratch):
        if turn.role == "agent":
            return
        require(turn.ok, "wait", "Another of your calls did not succeed. Deal with that before leaving.")
