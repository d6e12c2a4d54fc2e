from examples.refund import refund
from sessions.models import Session
from tests.browser.pages import queries_for, words


def test_an_empty_list_says_how_to_start(cast):
    assert "POST /api/v1/sessions" in words(cast.support.client.get("/sessions/"))


def test_it_says_why_each_waits_and_filters_by_status(cast):
    cast.start(refund, message="Hello"), cast.start(refund, message="INV-1001")
    everything = words(cast.support.client.get("/sessions/"))
    filtered = words(cast.support.client.get("/sessions/?status=waiting_for_input"))
    assert "Waiting for a signature from: supervisor." in everything
    assert "billing is waiting for the customer." in filtered
    assert "Waiting for a signature" not in filtered


def test_a_late_result_is_flagged(cast):
    Session.objects.filter(pk=cast.start(refund, message="Hello").pk).update(late_results=1)
    assert "1 late result" in words(cast.support.client.get("/sessions/"))


def test_paging_keeps_the_filter(cast, monkeypatch):
    monkeypatch.setattr("accounts.paging.ROWS_ON_A_PAGE", 1)
    older, newer = (str(cast.start(refund, message="Hello").pk) for _ in range(2))
    first = cast.support.client.get("/sessions/?status=waiting_for_input").text
    assert (newer in first, older in first) == (True, False)
    assert 'href="?status=waiting_for_input&amp;page=2"' in first


def test_an_unknown_status_is_explained(cast):
    assert "must be one of: running" in words(cast.support.client.get("/sessions/?status=lost"))


def test_more_sessions_take_no_more_queries(cast):
    cast.start(refund, message="Hello")
    few = queries_for(cast.support, "/sessions/")
    cast.start(refund, message="Hello"), cast.start(refund, message="INV-1001")
    assert queries_for(cast.support, "/sessions/") == few
