"""What loading refuses of a workflow's edges: dead ends, and nodes that nothing leads to."""

from stateward._errors import WorkflowError, refuse_if
from stateward._manifest import ENDINGS, JOIN, AgentSpec, Manifest, reachable


def check_paths(manifest: Manifest) -> None:
    edges = {name: node.targets for name, node in manifest.nodes.items()}
    backwards: dict[str, list[str]] = {}
    for name, targets in manifest.edges_in_sequence.items():
        for target in targets:
            backwards.setdefault(target, []).append(name)
    agents = {name: node for name, node in manifest.nodes.items() if isinstance(node, AgentSpec)}
    handoffs = {name: list(agent.handoffs) for name, agent in agents.items()}
    for name, agent in agents.items():
        # An agent that a redirect leads to can finish, and so return.
        detours = reachable((target for _, target in agent.requires), handoffs)
        backwards.setdefault(name, []).extend(detours & agents.keys())
    can_end = reachable(ENDINGS | {JOIN}, backwards)
    stuck = [name for name in edges if name not in can_end]
    for name in sorted(stuck, key=lambda name: len(edges[name])):
        raise WorkflowError(
            f"node {name!r} is a dead end: no path leads from it to an ending. "
            "Give it then=COMPLETED, or an edge to a node that can end."
        )
    reached = reachable([manifest.start], edges)
    for name in edges:
        refuse_if(name not in reached, f"nothing leads to node {name!r}. Add an edge, or remove it.")
