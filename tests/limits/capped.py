"""Runs each case of edges.py and huge.py in a process of its own, with capped memory and CPU time."""

import json
import os
import resource
import sys
from functools import partial
from pathlib import Path

from stateward import RuleViolation, WorkflowError
from stateward import _artifacts as artifacts
from stateward import _limits as limits
from stateward._verifier import VerificationFailed
from tests.limits.edges import CUTS, EDGES
from tests.limits.huge import HUGE
from tests.limits.sizes import AMOUNTS

MEMORY_BYTES = 1024**3
CPU_SECONDS = 30
CPU_SECONDS_AT_FULL_SIZE = 200


def _try(case, seconds):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    try:
        kept = case()
    except (RuleViolation, WorkflowError, VerificationFailed) as refusal:
        return f"refused: {refusal}"
    except BaseException as error:
        return f"crashed: {error!r}"
    return f"accepted {kept}" if isinstance(kept, int) else "accepted"


def _in_a_child(case, seconds):
    outcome = Path("outcome")
    outcome.write_text("killed")
    if not (child := os.fork()):
        outcome.write_text(_try(case, seconds)[:5000])
        os._exit(0)
    used = os.wait4(child, 0)[2]
    return {
        "outcome": outcome.read_text(),
        "cpu": round(used.ru_utime + used.ru_stime, 2),
        "rss": used.ru_maxrss,
    }


def main():
    """Answers each name that it reads with a line of JSON."""
    lowered = json.loads(sys.argv[1])
    vars(limits).update(lowered)
    artifacts.measured_copy.__defaults__ = (limits.ARTIFACT_BYTES,)
    seconds = CPU_SECONDS if lowered else CPU_SECONDS_AT_FULL_SIZE
    for name in map(str.strip, sys.stdin):
        if name in HUGE:
            cases = [HUGE[name][0]]
        else:
            edge = abs(getattr(limits, name))
            cases = [partial((EDGES | CUTS)[name], amount(edge)) for amount in AMOUNTS.values()]
        print(json.dumps([_in_a_child(case, seconds) for case in cases]), flush=True)
