import io
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from itertools import islice

import pytest
from asgiref.sync import async_to_sync
from django.core.management import CommandError, call_command
from django.db import connection

from console.batches.columns import inputs_schema
from console.batches.reader import Reader
from console.batches.starting import Batch
from examples.loan import loan
from ledger.models import Stream
from sessions.models import Session, Work
from stateward import RuleViolation
from stateward import _limits as limits
from tests.audit.records import verified
from tests.support.cast import open_gate, state_of
from tests.support.data import public_data
from tests.support.running import run_to_rest

HEADER = (
    "application_id,amount_dm,duration_months,purpose,checking_status,credit_history,savings,employed_years\n"
)


def applications(*amounts):
    return HEADER + "".join(f"a{n},{amount},12,car,below_0,x,x,x\n" for n, amount in enumerate(amounts))


def sessions_of(cast):
    return Session.objects.filter(tenant=cast.tenant).order_by("started_at")


def batch(cast, text):
    reader = Reader(io.BytesIO(text.encode()), inputs_schema(loan._manifest))
    return Batch(cast.tenant.id, loan, reader, actor=cast.token.actor)


def counts(report):
    return [report[name] for name in ("rows", "started", "skipped", "errors")]


@pytest.fixture(autouse=True)
def no_backlog(cast):
    """The next test with a real worker would otherwise wait behind hundreds of these sessions."""
    yield
    Work.objects.filter(stream__tenant=cast.tenant).delete()


@pytest.fixture
def start(cast, tmp_path, capsys):
    def run(text, *options, workflow="loan"):
        (tmp_path / "rows").write_text(text)
        code = 0
        try:
            call_command(
                "start", workflow, tmp_path / "rows", "--json", "--tenant", cast.tenant.slug, *options
            )
        except SystemExit as stop:
            code = stop.code
        report = json.loads(capsys.readouterr().out.splitlines()[-1])
        assert code == bool(report["errors"])
        return report

    return run


def test_the_credit_applications_start_500_once(cast, start):
    text = public_data("credit/applications.csv").read_text()
    assert counts(start(text)) == [500, 500, 0, 0]
    assert counts(start("sep=;\r\n" + text.replace(",", ";"))) == [500, 0, 500, 0]
    first = sessions_of(cast).first()
    assert (sessions_of(cast).count(), first.reference) == (500, "gc-0001")
    assert state_of(first).value("application")["amount_dm"] == 1169


def test_a_dry_run_finds_what_a_real_one_does_and_writes_nothing(cast, start):
    text = applications("10.10", "-5", "x").replace("-5,12", "-5,0")
    before = list(Stream.objects.filter(tenant=cast.tenant).values_list("seq"))
    dry = start(text, "--dry-run")
    assert (counts(dry), dry["ready"]) == ([3, 0, 0, 2], 1)
    assert list(Stream.objects.filter(tenant=cast.tenant).values_list("seq")) == before
    assert dry["problems"][:2] == [
        {"row": 3, "column": "amount_dm", "message": "It should be greater than 0."},
        {"row": 3, "column": "duration_months", "message": "It should be greater than 0."},
    ]
    assert start(text) == dry | {"started": 1, "ready": 0}
    assert repr(state_of(sessions_of(cast).get()).value("application")["amount_dm"]) == repr(Decimal("10.10"))
    assert counts(start(applications("10.10", "5", "6"))) == [3, 2, 1, 0]


def test_the_same_data_saved_another_way_starts_nothing(start):
    start(applications("1500", "2.50"))
    resaved = applications('"1.500,00"', '"2,5"').replace("\n", ",note\n").splitlines()
    assert counts(start("\n".join([resaved[0].upper(), *resaved[:0:-1]]))) == [2, 0, 2, 0]
    row = dict(zip(*(line.split(",") for line in applications("1").splitlines()), strict=True))
    assert counts(start(json.dumps({"application": row | {"amount_dm": 1500.0}}))) == [1, 0, 1, 0]


def test_equal_rows_each_start_once_and_an_id_tells_rows_apart(start):
    assert counts(start("account\nA\nA\n", workflow="closure")) == [2, 2, 0, 0]
    assert counts(start("account\nA\nA\nA\n", workflow="closure")) == [3, 1, 2, 0]
    assert counts(start("ticket_id,account\n7,A\n", workflow="closure")) == [1, 1, 0, 0]


def test_an_interrupted_run_and_two_at_once_start_each_row_once(cast):
    list(islice(batch(cast, applications(*range(1, 21))).run(), 5))
    runs = [batch(cast, applications(*(f"{n}{tail}" for n in range(1, 21)))) for tail in ("", ".0")]

    def finish(run):
        list(run.run())
        connection.close()
        return run.tally

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(finish, runs)
    assert (one.started + other.started, one.errors + other.errors, sessions_of(cast).count()) == (15, 0, 20)


def test_a_row_edited_since_it_started_gets_a_warning(cast):
    list(batch(cast, applications(1, 2)).run())
    assert "same reference: a1." in upload(cast.support, applications(1, 3, 4), "")[-1]["report"]
    assert "same reference" not in upload(cast.outsiders.support, applications(1, 3), "")[-1]["report"]


def test_another_tenant_starts_the_same_file_for_itself(cast, start):
    list(batch(cast.outsiders, applications(1)).run())
    assert counts(start(applications(1))) == [1, 1, 0, 0]


def test_a_file_that_cannot_be_used_starts_nothing(cast, start):
    for workflow, words in (("lone", "Did you mean 'loan'"), ("loan", "Row 3 has a stray quote")):
        with pytest.raises(CommandError, match=words) as refusal:
            start(applications(1, '"2'), workflow=workflow)
        assert refusal.value.returncode == 2
    assert not sessions_of(cast)


def upload(person, text, query):
    response = person.client.post(f"/batches/run/?workflow=loan&{query}", text, "application/octet-stream")

    async def lines():
        return [json.loads(line) async for line in response.streaming_content]

    return async_to_sync(lines)() if response.streaming else response.json()


def test_the_page_checks_then_starts_under_the_members_name(cast, start):
    text = applications(100, "<img src=x>")
    report = upload(cast.supervisor, text, "")[-1]["report"]
    assert "Start 1 session<" in report
    assert "&lt;img src=x&gt;" in report
    assert not sessions_of(cast)

    assert upload(cast.supervisor, text, "start=yes")[0] == {"done": 1, "rows": 2}
    gate = open_gate(run_to_rest(sessions_of(cast).get().pk))
    with pytest.raises(RuleViolation, match=r"started|asked"):
        cast.supervisor.sign(gate)
    cast.second_supervisor.sign(gate)
    assert counts(start(text)) == [2, 0, 1, 1]
    assert verified(cast).sessions == 1


def test_the_page_refuses_a_file_past_its_limit(cast, monkeypatch):
    monkeypatch.setattr(limits, "BATCH_UPLOAD_BYTES", len(applications(1)))
    assert "at most" in upload(cast.support, applications(10), "start=yes")["detail"]
    assert "1 session started" in upload(cast.support, applications(1), "start=yes")[-1]["report"]
