import pytest

from accounts.actions import set_roles
from tests.browser.pages import FRAGMENT, stranger, words

PASSWORD = "correct horse"


@pytest.fixture
def username(cast, monkeypatch):
    monkeypatch.setattr("django.contrib.auth.hashers.PBKDF2PasswordHasher.iterations", 1)
    user = cast.supervisor.user
    user.set_password(PASSWORD)
    user.save()
    return user.username


def sign_in(client, username, password=PASSWORD, **more):
    return client.post("/sign-in/", {"username": username, "password": password, **more})


def is_signed_in(client):
    return client.get("/sessions/").status_code == 200


def test_signing_in_returns_to_the_page_that_was_asked_for(username):
    client = stranger()
    assert client.get("/inbox/?show=done").url == "/sign-in/?next=/inbox/%3Fshow%3Ddone"
    assert sign_in(client, username, next="/inbox/?show=done").url == "/inbox/?show=done"
    assert is_signed_in(client)


@pytest.mark.parametrize(
    "elsewhere", ["https://example.invalid/", "//example.invalid/", "javascript:void(0)"]
)
def test_next_never_leaves_the_site(username, elsewhere):
    assert sign_in(stranger(), username, next=elsewhere).url == "/"


@pytest.mark.parametrize("name", ["nobody", "a\x00b", "", "x" * 1000])
def test_an_unknown_name_is_told_no_more_than_a_wrong_password(username, name):
    assert "do not match" in words(sign_in(stranger(), name))
    assert "do not match" in words(sign_in(stranger(), username, "wrong"))


def test_five_wrong_passwords_lock_out_even_the_right_one(username):
    client = stranger()
    assert [sign_in(client, username, "wrong").status_code for _ in range(5)] == [200] * 4 + [429]
    assert "Wait 15 minutes" in words(sign_in(client, username))
    assert sign_in(client, f" {username} ").status_code == 429
    assert not is_signed_in(client)


def test_signing_in_again_makes_the_old_cookie_worthless(username):
    client, copy = stranger(), stranger()
    sign_in(client, username)
    copy.cookies["sessionid"] = client.cookies["sessionid"].value
    assert is_signed_in(copy)
    sign_in(client, username)
    assert is_signed_in(client)
    assert not is_signed_in(copy)


def test_signing_out_takes_a_post(cast):
    client = cast.support.client
    assert client.get("/sign-out/").status_code == 405
    assert is_signed_in(client)
    assert [client.post("/sign-out/").url for _ in range(2)] == ["/sign-in/"] * 2
    assert not is_signed_in(client)


def test_a_member_without_a_role_is_told_what_to_do(cast):
    set_roles(cast.support.member, [])
    response = cast.support.client.get("/sessions/")
    assert response.status_code == 403
    assert "Ask an admin for one. Sign out" in words(response)


def test_a_live_page_that_was_signed_out_reloads(database):
    assert stranger().get("/inbox/", headers=FRAGMENT).headers["HX-Refresh"] == "true"


def test_a_form_without_its_token_says_what_to_do(username):
    response = sign_in(stranger(enforce_csrf_checks=True), username)
    assert response.status_code == 403
    assert "reload the page" in words(response)
