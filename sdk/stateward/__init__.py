"""Stateward: agents propose, tools verify, people sign.

Everything that a workflow needs is here. `stateward.testing` runs one in memory.
"""

from stateward._authoring.nodes import Agent, Gate, Route, Step
from stateward._authoring.policy import Budget, Policy
from stateward._authoring.slots import Decision, Fact, Input, Keyed, Log, Proposal, Slot, State
from stateward._authoring.tools import EffectKey, Tool, read, tool
from stateward._authoring.workflow import Workflow
from stateward._errors import Refused, RuleViolation, WorkflowError
from stateward._loop.models import Model, ModelRequest, Reply, ToolCall
from stateward._manifest import Ending as _Ending

COMPLETED: str = _Ending.COMPLETED.value
REJECTED: str = _Ending.REJECTED.value
CANCELLED: str = _Ending.CANCELLED.value

__all__ = [
    "CANCELLED",
    "COMPLETED",
    "REJECTED",
    "Agent",
    "Budget",
    "Decision",
    "EffectKey",
    "Fact",
    "Gate",
    "Input",
    "Keyed",
    "Log",
    "Model",
    "ModelRequest",
    "Policy",
    "Proposal",
    "Refused",
    "Reply",
    "Route",
    "RuleViolation",
    "Slot",
    "State",
    "Step",
    "Tool",
    "ToolCall",
    "Workflow",
    "WorkflowError",
    "read",
    "tool",
]
