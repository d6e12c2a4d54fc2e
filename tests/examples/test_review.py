import pytest

from examples.review import R, report_success, review, run_tests
from examples.scripted.review import TEAM
from stateward import COMPLETED, Step, Workflow
from stateward.testing import MemorySession, call

TASK = {"task": "Implement discounted()."}


def test_a_broken_first_try_is_mended_and_then_reviewed():
    session = MemorySession(review, TASK)
    assert session.status == "completed"
    builds = [event["body"]["value"] for event in session.events if event.get("slots") == ["build"]]
    assert [build["passed"] for build in builds] == [False, True]
    change = session.get(R.change)
    assert "+    return cents * (100 - percent) // 100" in change.diff.read_text()
    assert "Implement the task" in change.commit.read_text()
    assert session.get(R.build).log.read_text().endswith("OK\n")
    assert list(session.get(R.verdicts)) == ["correctness", "style"]


def writing(monkeypatch, source):
    lines = [call("commit_source", source=source), call("finish")]
    monkeypatch.setitem(TEAM._script, "implementer", lambda request: lines)


@pytest.mark.parametrize(
    "source", ["def discounted(cents, percent): return 0", "def (", "import os; os._exit(0)"]
)
def test_a_build_that_never_passes_never_reports_success(monkeypatch, source):
    writing(monkeypatch, source)
    session = MemorySession(review, TASK)
    assert (session.status, session.get(R.build).passed, session.get(R.report)) == ("escalated", False, None)


def test_the_invariant_holds_even_where_an_edge_skips_the_check(monkeypatch):
    writing(monkeypatch, "def (")
    nodes = [
        review._agents["implementer"],
        Step("test", run_tests, then="success"),
        Step("success", report_success, then=COMPLETED),
    ]
    careless = Workflow(
        "careless", R, start="implementer", nodes=nodes, invariants=dict(review.manifest["invariants"])
    )
    assert "Success needs a passing build" in MemorySession(careless, TASK).escalation
