import re
import shutil
import subprocess
from hashlib import sha256

import pytest
from pydantic import SecretStr

from stateward import COMPLETED, Artifact, RuleViolation, Step, Tool, read, tool
from stateward._artifacts import _CHUNK_BYTES
from stateward.testing import MemorySession, call
from tests.sdk.teams.workflows import Team, agent, gives, start, team, told
from tests.sdk.workflows import FINISH

SECRET = 'hunter"2-é'


@tool(writes=Team.results, effect="none")
def use(log: Artifact = read(Team.log)) -> str:
    return log.read_text()


def made_then(artifact, node, **options):
    """Paused between storing the artifact and using it."""
    session = start(
        team(Step("make", gives("make", Team.log, artifact), then=node.name), node, **options), paused=True
    )
    session.runner.step("main")
    return session


def stored_then_used(artifact):
    return made_then(artifact, Step("use", use, then=COMPLETED))


def ledger_of(session):
    return b"".join(event.stored.body for event in session._store.events)


def commit_in(folder, message="First"):
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "--no-gpg-sign", "-m", message], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_nested_artifacts_stay_out_of_the_ledger(tmp_path):
    data = bytes(range(256)) * 10_000
    (tmp_path / "dump").write_bytes(data)
    files = {"all": [Artifact("text"), Artifact.from_file(tmp_path / "dump")]}
    session = start(team(Step("make", gives("make", Team.files, files), then=COMPLETED)))
    text, dump = session.get(Team.files)["all"]
    assert (text.read_text(), dump.size, dump.sha256) == ("text", len(data), sha256(data).hexdigest())
    assert len(ledger_of(session)) < 2_000


def test_a_file_that_is_not_there_is_reported(tmp_path):
    assert "cannot be read" in stored_then_used(Artifact.from_file(tmp_path / "none")).escalation


def test_a_commit_stays_in_its_repository(tmp_path):
    (folder := tmp_path / "a #1 é").mkdir()
    commit = commit_in(folder)
    session = stored_then_used(Artifact.from_commit(folder))
    commit_in(folder, "Second")
    session.go_on()
    assert (session.get(Team.log).commit, session.store.vault._artifacts) == (commit, {})
    assert session.get(Team.results)[0].endswith("First\n")


def test_a_lost_commit_is_reported(tmp_path):
    commit_in(tmp_path)
    session = stored_then_used(Artifact.from_commit(tmp_path))
    shutil.rmtree(tmp_path / ".git")
    session.go_on()
    assert "Git finds no" in session.escalation


def pager(pages):
    """Reads, to its end, the first artifact that it is shown."""

    def think(request):
        text = "".join(message.text for message in request.messages)
        think.handle = think.handle or re.search(r'"artifact":"(\w+)"', text)[1]
        last = re.fullmatch(
            r"<result>(.*)\n\[(?:the end|more from offset (\d+))\]</result>", request.messages[-1].text, re.S
        )
        if last:
            pages.append(last[1])
            if not last[2]:
                return FINISH
        return call("read_artifact", artifact=think.handle, offset=int(last[2]) if last else 0)

    think.handle = None
    return think


@pytest.mark.parametrize(
    "reader", [Step("use", use, then=COMPLETED), agent(reads=[Team.log])], ids=["tool", "model"]
)
@pytest.mark.parametrize(("left", "report"), [(b"forged", "no longer matches"), (None, "is missing")])
def test_a_changed_or_missing_artifact_is_reported_and_not_used(reader, left, report):
    pages = []
    session = made_then(Artifact("honest"), reader, script={"think": pager(pages)})
    session.store.vault._artifacts = dict.fromkeys(session.store.vault._artifacts, left) if left else {}
    session.go_on()
    assert report in session.escalation
    assert (pages, session.get(Team.results)) == ([], [])


def test_paging_cuts_no_character():
    pages, text = [], "a" + "€😀" * 700
    session = made_then(Artifact(text), agent(reads=[Team.log]), script={"think": pager(pages)})
    session.go_on()
    assert (len(pages), "".join(pages)) == (2, text)


@pytest.mark.parametrize(
    ("reads", "offset", "reason"), [([], 0, "shown no artifact"), ([Team.log], 99, "only 7 bytes")]
)
def test_a_page_that_may_not_be_read(reads, offset, reason):
    page = call("read_artifact", artifact=sha256(b"private").hexdigest()[:12], offset=offset)
    session = made_then(Artifact("private"), agent(reads=reads), script={"think": [page, FINISH]})
    session.go_on()
    assert reason in told(session)[0]
    assert session.bodies("artifact.read") == []


def fetching(made, pages, **inputs):
    paging = pager(pages)
    script = {"think": lambda request: paging(request) if request.turn else call(made.name)}
    return MemorySession(team(agent(tools=[made]), script=script), inputs)


def test_a_large_result_leaves_a_handle_and_an_excerpt():
    pages, text = [], "word " * 4_000
    session = fetching(gives("fetch", None, text), pages)
    [value] = [event["body"]["value"] for event in session.events if event["kind"] == "tool.returned"]
    assert (value["size"], value["excerpt"], "".join(pages)) == (len(text), text[:500], text)


def test_an_artifact_inside_a_large_result_can_still_be_read():
    pages = []
    fetching(gives("fetch", None, {"log": Artifact("inner"), "rest": "word " * 4_000}), pages)
    assert pages == ["inner"]


@pytest.mark.parametrize(
    "result",
    [
        lambda secret: f"{secret} " + "word " * 4_000,
        lambda secret: {secret: [secret, SecretStr(secret)], "rest": "word " * 4_000},
        lambda secret: Artifact(f"Logged in with {secret}"),
    ],
    ids=["spilled text", "spilled JSON", "artifact"],
)
def test_no_secret_comes_back(result):
    @tool(effect="none")
    def fetch(token: SecretStr = read(Team.token)) -> object:
        return result(token.get_secret_value())

    pages = []
    session = fetching(fetch, pages, token=SECRET)
    assert "[secret]" in pages[0]
    assert b"hunter" not in ledger_of(session) + b"".join(session._store.vault._artifacts.values())


def keeping(make):
    @tool(writes=Team.log, effect="none")
    def keep(token: SecretStr = read(Team.token)) -> Artifact:
        return make(token.get_secret_value())

    return MemorySession(team(Step("keep", keep, then=COMPLETED)), {"token": SECRET})


def test_a_secret_is_masked_where_two_pieces_meet():
    padding = "." * (_CHUNK_BYTES - 3)
    session = keeping(lambda secret: Artifact(padding + secret + "end"))
    assert session.get(Team.log).read_text().removeprefix(padding) == "[secret]end"


def test_a_commit_that_holds_a_secret_is_refused(tmp_path):
    commit_in(tmp_path, SECRET)
    assert "holds a secret" in keeping(lambda _: Artifact.from_commit(tmp_path)).escalation


def test_nobody_can_write_a_reference_by_hand():
    forged = {"$artifact": "0" * 64, "size": 1, "media_type": "text/plain", "uri": "", "excerpt": ""}
    got = []
    loose = Tool.from_schema("loose", {}, lambda arguments, key: got.append(arguments), effect="none")
    workflow = team(agent(tools=[loose]), script={"think": [call("loose", file=forged), FINISH]})
    assert "may not hold" in told(start(workflow))[0]
    assert got == []
    with pytest.raises(RuleViolation):
        MemorySession(workflow, facts={"log": forged})
