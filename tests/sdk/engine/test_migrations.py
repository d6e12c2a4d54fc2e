from decimal import Decimal

import pytest

from stateward import Convert, Migration, Policy, RuleViolation, WorkflowError
from stateward._engine import commands
from stateward._engine.apply import apply
from stateward._engine.kinds import Kind
from tests.sdk.engine.test_erasure import fold, without_body
from tests.sdk.engine.test_going_back import rolling_back
from tests.sdk.support import Probe, find_manifest
from tests.sdk.workflows import CANCEL, Bank, cancellations, errand
from tests.support.versions import Money, New, Old, first, second


def waiting(policy=None):
    return Probe(first(policy), inputs={"cents": 1990, "note": "Hi"}, facts={})


def test_the_gate_opens_anew_over_the_converted_value_and_signatures_lapse():
    session = waiting(Policy(quorum=2))
    session.approve(by="ann")
    session.upgrade(second())
    [statement] = session.gates
    assert statement["calls"] == [
        {"tool": "pay", "args": {"price": {"amount": Decimal("19.9"), "currency": "EUR"}}}
    ]
    assert (statement["node"], session.gate.signers, list(session.state.cells)) == ("check", (), ["price"])
    with session.refuses("manifest"):
        session.submit(rolling_back(session, 1))
    session.approve(by="ann")
    assert session.get(New.paid) == "19.9 EUR"
    session.submit(commands.Erase())
    *events, last = session.store.events
    assert fold(session, [*map(without_body, events), last]) == session.state


def test_a_decision_that_was_not_spent_is_signed_again():
    session = waiting()
    session.paused = True
    session.approve()
    session.upgrade(second())
    session.go_on()
    assert (session.status, session.get(New.paid)) == ("waiting_for_approval", None)


def test_an_agent_keeps_its_scratchpad_and_its_waiting_call():
    session = Probe(cancellations(bank := Bank(), script=[CANCEL, "Done."]))
    later = cancellations(
        bank, Policy(role="admin"), script=[CANCEL, "Done."], version=2, migrations=[Migration(1)]
    )
    session.upgrade(later)
    assert session.gate.policy.roles == ("admin",)
    session.approve()
    assert (len(bank.calls), session.said) == (1, ["Done."])


@pytest.mark.parametrize(
    ("migration", "words"),
    [
        ({"drop": []}, "no Input 'note'. Convert it, or name it in `drop`"),
        ({"nodes": {}}, "needs the node 'review'"),
        ({"convert": [Convert(Old.cents, New.price, lambda cents: 1 / 0)]}, "cents raised ZeroDivisionError"),
        ({"convert": [Convert(Old.cents, New.price, lambda cents: "dear")]}, "price"),
    ],
)
def test_a_session_that_does_not_fit_stays_as_it_was(migration, words):
    session = waiting()
    before = session.state
    with pytest.raises(RuleViolation, match=words):
        session.upgrade(second(**migration))
    assert session.state == before
    session.approve()
    assert session.get(Old.paid) == "1990 cents"


def test_an_open_effect_keeps_a_session_on_its_version():
    session = Probe(errand(bank := Bank(TimeoutError())))
    with session.refuses("effect_open"):
        session.upgrade(errand(bank, version=2, migrations=[Migration(1)]))


@pytest.mark.parametrize(
    ("migration", "words"),
    [
        ({"from_version": 2}, "each version below 2"),
        ({"nodes": {"review": "chek"}}, "no node 'chek'"),
        ({"convert": [Convert(Old.note, New.paid, str)]}, "keeps the slot's kind"),
        ({"convert": [Convert(Old.approved, New.approved, Money)]}, "Decision is not converted"),
    ],
)
def test_a_wrong_migration_is_refused_on_loading(migration, words):
    with pytest.raises(WorkflowError, match=words):
        second(**migration)


def test_a_forged_migration_is_refused():
    session = waiting()
    session.upgrade(second())
    into_a_fact = {"converted": {"paid": {"from": "cents", "value": "yes"}}}
    for code, (before, event) in [
        ("slot_kind", session.tamper(Kind.SESSION_MIGRATED, into_a_fact, slots=("paid",))),
        ("no_decision", session.tamper(Kind.SESSION_MIGRATED, signature=None)),
        ("no_decision", session.tamper(Kind.SESSION_MIGRATED, manifest=first().digest)),
    ]:
        with pytest.raises(RuleViolation) as refusal:
            apply(before, event, find_manifest)
        assert refusal.value.code == code
