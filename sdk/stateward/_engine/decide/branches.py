"""Starting a Parallel's branches, leaving out those that may fail, and joining them."""

from stateward._engine.apply.branches import branches_of, children_of, outputs_of
from stateward._engine.decide.draft import Draft
from stateward._engine.decide.gates import supersede
from stateward._engine.kinds import Kind
from stateward._engine.queries import events_behind
from stateward._engine.state import Branch
from stateward._errors import RuleViolation
from stateward._manifest import JOIN, ParallelSpec


def advance_parallel(draft: Draft, parent: Branch, node: ParallelSpec) -> None:
    state, children = draft.state, children_of(draft.state, parent)
    try:
        if parent.children is None:
            body = {"node": parent.node, "branches": len(branches_of(state, node))}
            draft.emit(
                Kind.BRANCHES_FORKED, body, parent, read=events_behind(state, filter(None, [node.over]))
            )
        elif all(child.node == JOIN for child in children):
            outputs = outputs_of(state, parent)
            draft.emit(
                Kind.BRANCHES_JOINED,
                {
                    "node": parent.node,
                    "branches": len(children),
                    "dropped": [c.key for c in children if c.dropped],
                },
                parent,
                slots=tuple(dict.fromkeys(output.slot for output in outputs)),
                read=tuple(output.seq for output in outputs),
            )
    except RuleViolation as violation:
        draft.escalate(parent, violation.code, violation.reason)


def drop(draft: Draft, branch: Branch) -> None:
    for gate in [gate for gate in draft.state.gates.values() if gate.branch == branch.id]:
        supersede(draft, gate, "Its branch failed, and was left out.")
    draft.emit(
        Kind.BRANCH_DROPPED, {"node": branch.node, "reason": branch.halt and branch.halt.reason}, branch
    )
