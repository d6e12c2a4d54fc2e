import pytest
from django.template.loader import render_to_string

from tests.browser.pages import stranger, words


@pytest.mark.parametrize(
    ("who", "start"),
    [
        ("supervisor", "/inbox/"),
        ("support", "/sessions/"),
        ("admin", "/sessions/"),
        ("auditor", "/sessions/"),
    ],
)
def test_each_person_starts_at_their_own_work(cast, who, start):
    assert getattr(cast, who).client.get("/").url == start


def test_an_unknown_address_says_what_to_do(database):
    response = stranger().get("/nothing/")
    assert response.status_code == 404
    assert "Check the link" in words(response)


def test_the_page_for_a_crash_needs_no_request():
    assert "Try again" in render_to_string("500.html")
