"""The judge of benchmarks.load, on made-up observations."""

from types import SimpleNamespace

import pytest

from benchmarks.load.figures import figures, is_whole
from benchmarks.load.plan import Plan
from benchmarks.load.run import Observed
from benchmarks.load.scene import Commit

# A message that was due at 10 s is taken 200 ms late, and its five steps then take no longer than their calls.
KINDS = [
    "input.received",
    "model.replied",
    "tool.returned",
    "model.replied",
    "tool.returned",
    "model.replied",
]
COMMITS = [Commit(seq, kind, 10.1 + seq / 10) for seq, kind in enumerate(KINDS, 1)]


def judged(rows, commits=COMMITS):
    page = SimpleNamespace(
        session="a",
        first_shown=0,
        rows=[(seq, COMMITS[seq - 1].at + 0.05) for seq in rows],
        states=[(6, 11)],
        sockets=[],
        pushed_bytes=0,
        timeline=SimpleNamespace(fetches=[]),
    )
    seen = Observed(began=10, due={"a": [10]}, timelines=[page], web_megabytes=[1, 1])
    return figures(Plan(1, 5, 1), seen, {"a": commits})


def test_every_step_is_charged_from_when_it_was_due():
    result = judged(range(1, 7))

    assert (result["added_p50_ms"], result["added_p99_ms"], result["on_page_p95_ms"]) == (200, 200, 50)
    assert is_whole(result)


@pytest.mark.parametrize("rows", [[1, 2, 3, 5, 6], [1, 2, 3, 3, 4, 5, 6], [1, 3, 2, 4, 5, 6]])
def test_a_row_that_is_missing_doubled_or_out_of_order_fails_the_run(rows):
    assert not is_whole(judged(rows))


def test_a_step_that_never_ends_fails_the_run():
    assert judged(range(1, 6), COMMITS[:5])["steps_missed"] == 1
