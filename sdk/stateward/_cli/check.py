"""`stateward check`."""

import argparse
import sys
from collections.abc import Callable, Iterator

from stateward._authoring.workflow import Workflow
from stateward._cli.loading import SOURCE_HELP, Broken, NotFound, load, sources_or_default
from stateward._manifest import AgentSpec, GateSpec, Manifest


def add_command(add_parser: Callable[..., argparse.ArgumentParser]) -> None:
    summary = "Load workflows, and say what is wrong with them."
    parser = add_parser("check", help=summary, description=f"{summary} Exits 0 if all load, 1 if not.")
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=SOURCE_HELP)
    parser.set_defaults(run=_check)


def _check(options: argparse.Namespace) -> int:
    seen: dict[tuple[str, int], Workflow] = {}
    faults: list[str] = []
    try:
        for source in sources_or_default(options.sources):
            try:
                workflows = load(source)
            except Broken as error:
                faults.append(str(error))
                continue
            for each in workflows:
                if seen.setdefault((each.name, each.version), each) is not each:
                    faults.append(
                        f"Two workflows are both {each.name!r}, version {each.version}. Rename one."
                    )
    except NotFound as error:
        print(error, file=sys.stderr)
        return 2
    for workflow in seen.values():
        manifest = workflow._manifest
        print(f"{workflow.name}, version {workflow.version}: OK", flush=True)
        for warning in _warnings(manifest):
            print(f"  warning: {warning}", file=sys.stderr)
    for fault in dict.fromkeys(faults):
        print(fault, file=sys.stderr)
    return 1 if faults else 0


def _warnings(manifest: Manifest) -> Iterator[str]:
    """What is allowed, but is seldom meant."""
    agents = [node for node in manifest.nodes.values() if isinstance(node, AgentSpec)]
    proposed = {slot for agent in agents for slot in agent.writes}
    for name, node in manifest.nodes.items():
        needs = [node.proposal] if isinstance(node, GateSpec) else []
        for tool in map(manifest.tools.__getitem__, manifest.tools_at(name)):
            needs += [slot for parameter, slot in tool.reads.items() if parameter not in tool.optional]
            guesses = [slot for slot in tool.reads.values() if manifest.slots[slot].kind == "proposal"]
            if guesses and tool.effect != "none" and not tool.gate and not manifest.decision_spent_by(tool):
                yield (
                    f"{node.kind} {name!r} has an effect on the strength of the Proposal {guesses[0]!r}, "
                    "which nobody signs. Read a Gate's Decision in its place, or give the tool gate=Policy(...)."
                )
        for slot in needs:
            if manifest.slots[slot].kind == "proposal" and slot not in proposed:
                yield (
                    f"{node.kind} {name!r} needs the Proposal {slot!r}, which no agent writes. "
                    "Add it to an Agent's writes."
                )
