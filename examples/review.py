"""A change to a Git repository: planned, written, tested for real, and read by two reviewers at once."""

from pydantic import BaseModel

from examples import repository
from examples.scripted.review import TEAM
from stateward import (
    COMPLETED,
    JOIN,
    Agent,
    Artifact,
    Budget,
    EffectKey,
    Fact,
    Input,
    Keyed,
    Parallel,
    Proposal,
    Route,
    State,
    Step,
    Workflow,
    read,
    tool,
)


class Change(BaseModel):
    sha: str
    commit: Artifact
    diff: Artifact


class Build(BaseModel):
    sha: str
    passed: bool
    log: Artifact


class Verdict(BaseModel):
    approve: bool
    comment: str


class Review(State):
    task: Input[str]
    plan: Proposal[list[str]]
    change: Fact[Change]
    build: Fact[Build]
    verdicts: Proposal[Keyed[Verdict]]
    report: Fact[str]


R = Review


@tool(writes=R.change, effect="idempotent")
def commit_source(source: str, key: EffectKey) -> Change:
    """Replace prices.py, and commit it."""
    folder = repository.repository_of(key.session)
    repository.commit(folder, {repository.SOURCE: source}, "Implement the task")
    commit = Artifact.from_commit(folder)
    diff = Artifact(repository.git(folder, "diff", "base", "HEAD"), "text/x-diff")
    return Change(sha=commit.commit or "", commit=commit, diff=diff)


@tool(writes=R.build, effect="none")
def run_tests(key: EffectKey, change: Change = read(R.change)) -> Build:
    passed, log = repository.run_tests(repository.repository_of(key.session))
    return Build(sha=change.sha, passed=passed, log=Artifact(log))


@tool(writes=R.report, effect="none")
def report_success(build: Build = read(R.build)) -> str:
    return f"Commit {build.sha[:8]} passes its tests, and both reviewers approve."


def _reviewer(name: str) -> Agent:
    instructions = f"Review the diff for {name}. Propose your verdict, then finish."
    return Agent(name, instructions=instructions, reads=[R.task, R.change], writes=[R.verdicts], then=JOIN)


review = Workflow(
    "review",
    Review,
    start="planner",
    model=TEAM,
    budget=Budget(steps=20),
    invariants={
        "report is None or (build.passed and build.sha == change.sha)": "Success needs a passing build of this commit."
    },
    nodes=[
        Agent(
            "planner",
            instructions="Propose a short plan, then finish.",
            reads=[R.task],
            writes=[R.plan],
            then="implementer",
        ),
        Agent(
            "implementer",
            instructions="Carry out the plan, mending what the build or the reviewers found. Then finish.",
            reads=[R.task, R.plan, R.build, R.verdicts],
            tools=[commit_source],
            then="test",
            model=TEAM,  # What it writes is run on this machine. Give it a real model only inside a sandbox.
        ),
        Step("test", run_tests, then="built"),
        Route("built", when={"build.passed": "reviewers"}, otherwise="implementer"),
        Parallel("reviewers", ["correctness", "style"], then="agreed"),
        _reviewer("correctness"),
        _reviewer("style"),
        Route(
            "agreed",
            when={"verdicts.correctness.approve and verdicts.style.approve": "success"},
            otherwise="implementer",
        ),
        Step("success", report_success, then=COMPLETED),
    ],
)
