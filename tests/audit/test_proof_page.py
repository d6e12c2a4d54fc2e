from datetime import timedelta
from io import BytesIO
from types import SimpleNamespace

from django.utils import timezone

from audit.models.log import Check, Sealer
from audit.sealing import status
from audit.sealing.checks import run_requested_checks
from examples.refund import refund
from stateward._verifier import verify
from tests.browser.pages import words
from tests.support.cast import open_gate


def read(cast, path="/audit/proof/"):
    return words(cast.auditor.client.get(path))


def test_the_state_of_sealing_is_on_the_trail_too(cast, monkeypatch):
    receipt = f"/audit/decisions/{open_gate(cast.start(refund, message='INV-1001')).id}/"
    assert "Not sealed yet" in read(cast, "/audit/")
    assert "Sealed Not yet" in read(cast, receipt)
    with monkeypatch.context() as patch:
        patch.setattr(status, "timezone", SimpleNamespace(now=lambda: timezone.now() + timedelta(minutes=2)))
        assert "Sealing is behind" in read(cast, "/audit/")
    checkpoint = cast.auditor.client.post("/audit/proof/checkpoint/")
    assert "attachment" in checkpoint["Content-Disposition"]
    assert "Not sealed Nothing" in read(cast)
    assert " ".join(checkpoint.text.split()) in read(cast, receipt)
    Sealer.objects.filter(tenant=cast.tenant).update(trouble="The log was changed.")
    assert "Sealing has stopped" in read(cast, "/audit/")
    assert "The log was changed." in read(cast)


def test_a_check_is_asked_for_once_and_its_result_is_shown(cast):
    cast.start(refund, message="INV-1002")
    assert "Never checked" in read(cast)
    for _ in range(2):
        assert "Checking…" in words(cast.auditor.client.post("/audit/proof/check/", follow=True))
    run_requested_checks()
    assert "Check passed" in read(cast)
    assert Check.objects.filter(tenant=cast.tenant).update(ok=False, message="Event 3 was changed.") == 1
    assert "Check failed" in read(cast, "/audit/decisions/")
    assert "Event 3 was changed." in read(cast)


def test_an_export_holds_what_was_chosen_and_names_who_made_it(cast):
    first, _ = (cast.start(refund, message="INV-1002") for _ in range(2))
    today = timezone.now().date()
    for chosen, sessions in (
        ({}, 2),
        ({"session": first.pk}, 1),
        ({"since": first.started_at.date(), "until": today, "artifacts": "on"}, 2),
        ({"until": today - timedelta(days=2)}, 0),
    ):
        content = cast.auditor.client.post("/audit/proof/export/", chosen).getvalue()
        assert verify(BytesIO(content)).sessions == sessions
    assert read(cast, "/audit/").count("Audrey Export made") == 4


def test_an_export_that_cannot_be_made_says_why(cast):
    foreign = cast.outsiders.start(refund, message="INV-1002")
    for chosen, complaint in (
        ({"session": "x"}, "not a session's id"),
        ({"session": foreign.pk}, "no session"),
        ({"session": foreign.pk, "since": "2026-01-01"}, "not both"),
        ({"since": "2026-01-02", "until": "2026-01-01"}, "before the first day"),
    ):
        response = cast.auditor.client.post("/audit/proof/export/", chosen)
        assert (response.status_code, complaint in words(response)) == (422, True)
