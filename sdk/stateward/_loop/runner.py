"""One step of one branch: whichever of a model, a tool or a timer is due."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from stateward._authoring.workflow import Workflow
from stateward._engine import commands
from stateward._engine.due import due, need
from stateward._errors import RuleViolation
from stateward._loop.model_step import ask_model
from stateward._loop.models import Model
from stateward._loop.store import Clock, Store
from stateward._loop.tool_step import call_tool

WORKER_LOST = "Its worker stopped, or took longer than the step time."


@dataclass
class Runner:
    workflow: Workflow
    store: Store
    clock: Clock
    model: Model | None
    """For agents that have none of their own."""
    connect: Callable[[str], Model] | None = None
    """Finds a model by its name. Without it, `model` stands in for every named one."""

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
                self.store.submit(commands.RecordFailure(name, WORKER_LOST, lost=True))
            elif needed == "model" and agent:
                ask_model(self.workflow, self.store, self._model_of(branch.node), branch, agent)
            else:
                call_tool(self.workflow, self.store, branch)
        except RuleViolation as violation:
            # If the session changed meanwhile, the store has caught up, and the next step starts afresh.
            if self.store.state.seq == state.seq:
                self.store.submit(commands.Escalate(name, violation.code, violation.reason))
        return True

    def recover(self, name: str) -> None:
        """Count the attempt of a worker that vanished, so that a step which kills workers escalates."""
        branch = self.store.state.branches.get(name)
        if branch and branch.not_before <= self.clock():
            with suppress(RuleViolation):
                self.store.submit(commands.RecordFailure(name, WORKER_LOST, lost=True))

    def _model_of(self, node: str) -> Model:
        own = self.workflow._agents[node].model
        if isinstance(own, str):
            own = self.connect(own) if self.connect else None
        if (model := own or self.model) is None:
            raise RuleViolation("no_model", f"{node} needs a model. Set STATEWARD_MODEL, or give it one.")
        return model
