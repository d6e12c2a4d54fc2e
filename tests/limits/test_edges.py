import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from stateward import _limits as limits
from tests.limits.edges import EDGES, MIB

ROOT = Path(__file__).parents[2]
LIMITS = {name: value for name, value in vars(limits).items() if name.isupper()}
UNITS = {"": 1, "KiB": 1024, "MiB": MIB, "GiB": 1024 * MIB}
# These cut something short, or lie behind other rules, and are tested with their own subjects.
ELSEWHERE = {
    "ARTIFACTS_REMEMBERED",
    "EFFECTS_LISTED",
    "EXPORTS_AT_ONCE",
    "MODEL_RESPONSE_BYTES",
    "REDIRECTS",
    "RESULT_CHARACTERS_KEPT_INLINE",
    "SESSIONS_IN_AN_ERASURE",
}
# At a hundred times, another limit is met first.
MET_FIRST = {"MESSAGE_CHARACTERS": "VALUE_BYTES", "CONDITION_DEPTH": "CONDITION_CHARACTERS"}


def test_the_table_in_the_docs_is_the_module():
    rows = re.findall(r"\| ([-\d,]+) ?(\w*) \| `(\w+)` \|", (ROOT / "docs/limits.md").read_text())
    listed = [(name, int(number.replace(",", "")) * UNITS[unit]) for number, unit, name in rows]
    assert listed == list(LIMITS.items())


def test_every_limit_is_tried():
    served = re.findall(r"limits\.([A-Z_]+)", Path(__file__).with_name("test_server.py").read_text())
    assert LIMITS.keys() == EDGES.keys() | set(served) | ELSEWHERE


@pytest.fixture(scope="module")
def tried(tmp_path_factory):
    """In a process of its own, since the caps cannot be lifted again."""
    program = "import django; django.setup(); from tests.limits.edges import main; main()"
    run = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path_factory.mktemp("limits"),
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(run.stdout)


def names(outcome, edge):
    spellings = ["64 bits"] if edge >= 2**63 else [f"{edge:,}", str(edge), f"{edge / MIB:g} MiB"]
    return outcome.startswith("refused") and any(spelling in outcome for spelling in spellings)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", EDGES)
def test_a_limit_admits_its_edge_and_names_itself_one_past_it_and_far_past_it(tried, name):
    edge, (at, past, far) = tried[name]["edge"], (each["outcome"] for each in tried[name]["tries"])
    print(name, [(each["cpu"], each["rss"] // 1024) for each in tried[name]["tries"]])
    assert at == "accepted"
    assert names(past, edge), past
    assert names(far, LIMITS[MET_FIRST[name]] if name in MET_FIRST else edge), far
