"""One step of one branch: call the model or the tool that is due, and commit what came of it."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from stateward._authoring.tools import EffectKey, bind
from stateward._authoring.workflow import Workflow, result_to_store
from stateward._codec import as_text, plain
from stateward._engine import commands
from stateward._engine.due import due, need
from stateward._engine.queries import effect_key, exact_arguments
from stateward._engine.state import Branch, SessionState
from stateward._errors import BadValue, Refused, RuleViolation
from stateward._loop.models import Model, ModelRequest
from stateward._loop.prompts import Prompt, build_prompt
from stateward._loop.replies import read_reply
from stateward._loop.store import Clock, LeaseLost, Store
from stateward._loop.tokens import estimate_tokens, most_tokens
from stateward._manifest import AgentSpec

logger = logging.getLogger("stateward")

WORKER_LOST = "Its worker stopped, or took longer than the step time."


@dataclass
class Runner:
    workflow: Workflow
    store: Store
    clock: Clock
    model: Model | None

    def step(self, name: str) -> bool:
        """Do the branch's next piece of work. False if none is due."""
        state, now = self.store.state, self.clock()
        when = due(state).get(name)
        if when is None or when > now:
            return False
        branch = state.branches[name]
        needed, agent = need(state, branch), state.manifest.agent(branch.node)
        try:
            if needed not in ("tool", "model") or branch.not_before > now:
                self.store.submit(commands.Tick())
            elif branch.reservation or (branch.calls and branch.calls[0].in_flight):
                self.store.submit(commands.RecordFailure(name, WORKER_LOST))
            elif needed == "model" and agent:
                self._ask_model(state, branch, agent)
            else:
                self._call_tool(state, branch)
        except RuleViolation as violation:
            # The session changed meanwhile. The store has caught up, so the next step starts afresh.
            if self.store.state.seq == state.seq:
                self.store.submit(commands.Escalate(name, violation.code, violation.reason))
        return True

    def recover(self, name: str) -> None:
        """Count the attempt of a worker that vanished, so that a step which kills workers escalates."""
        branch = self.store.state.branches.get(name)
        if branch and branch.not_before <= self.clock():
            with suppress(RuleViolation):
                self.store.submit(commands.RecordFailure(name, WORKER_LOST))

    def _ask_model(self, state: SessionState, branch: Branch, agent: AgentSpec) -> None:
        if (model := self.model) is None:
            raise RuleViolation("no_model", f"{branch.node} needs a model, and the workflow has none.")
        prompt, budget = build_prompt(state, branch, agent), state.manifest.budget
        most = most_tokens(prompt.text)
        price = model.cost(most, budget.reply_tokens)
        if price is None and budget.money is not None:
            raise RuleViolation(
                "money", f"The budget limits money, but the price of {model.name} is not known."
            )
        tokens = most + budget.reply_tokens
        self.store.submit(
            commands.AskModel(branch.id, state.seq, model.name, prompt.record, tokens, price or Decimal(0))
        )
        current = self.store.state.branches.get(branch.id)
        if current is None or current.reservation is None:
            return
        try:
            with self.store.calling_out():
                reply = model.reply(_request(state, branch, agent, prompt))
        except Exception as error:
            self._fail(branch, error)
            return
        text, calls, fault = read_reply(self.workflow, agent, reply)
        spent_in = max(reply.input_tokens or 0, 0) or prompt.tokens
        spent_out = max(reply.output_tokens or 0, 0) or min(
            estimate_tokens(text + as_text(calls)), budget.reply_tokens
        )
        money = model.cost(spent_in, spent_out) or Decimal(0)
        asked = current.reservation.seq
        self.store.submit(
            commands.RecordReply(branch.id, asked, text, calls, fault, spent_in, spent_out, money)
        )

    def _call_tool(self, state: SessionState, branch: Branch) -> None:
        call = branch.calls[0]
        spec = state.manifest.tools[call.name]
        place = commands.Place(branch.id, branch.visit, call.position)
        key = EffectKey(effect_key(state, branch, call), state.id, call.position)
        run = bind(self.workflow._tools[call.name], exact_arguments(state, call), key)
        if spec.needs_intent:
            self.store.submit(commands.StartEffect(place, state.seq))
            current = self.store.state.branches.get(branch.id)
            if not (current and current.calls and current.calls[0].in_flight):
                return
        value, refusal = None, None
        try:
            with self.store.calling_out():
                result = run()
        except Refused as refused:
            refusal = str(refused) or "Refused."
        except Exception as error:
            self._fail(branch, error)
            return
        try:
            if refusal is None:
                value = result_to_store(self.workflow, call.name, result)
            self.store.submit(commands.RecordResult(place, state.seq, value, refusal))
        except BadValue as error:
            self.store.submit(
                commands.RecordFailure(branch.id, f"Its result was refused. {error.reason}", final=True)
            )
        except (LeaseLost, RuleViolation):
            if spec.effect != "none":
                self.store.submit_late(commands.RecordLateResult(place, call.name, key, value, refusal))
            raise

    def _fail(self, branch: Branch, error: Exception) -> None:
        # The message may hold slot values, so it goes to the ledger, where erasure reaches it, and not the log.
        logger.warning("Session %s: %s raised %s", self.store.state.id, branch.node, type(error).__name__)
        self.store.submit(commands.RecordFailure(branch.id, f"{type(error).__name__}: {error}"))


def _request(state: SessionState, branch: Branch, agent: AgentSpec, prompt: Prompt) -> ModelRequest:
    budget = state.manifest.budget
    return ModelRequest(
        system=prompt.system,
        messages=prompt.messages,
        tools=prompt.tools,
        max_tokens=budget.reply_tokens,
        timeout=budget.step_seconds,
        session=state.id,
        node=branch.node,
        turn=state.replies.get(branch.node, 0),
        state={slot: plain(state.value(slot), slot) for slot in agent.reads},
    )
