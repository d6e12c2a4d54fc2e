import time

import pytest

from accounts.actions import keys_of
from accounts.sign_in import PASSWORD_ENTERED_AT
from tests.browser.pages import stranger, words
from tests.support.authenticator import Authenticator


def post(person, path, body=None):
    return person.client.post(f"/keys/{path}", body or {}, "application/json").json()


@pytest.fixture
def sam(cast):
    session = cast.supervisor.client.session
    session[PASSWORD_ENTERED_AT] = time.time()
    session.save()
    return cast.supervisor


def begin(person, proving=None):
    begun = post(person, "passkeys/begin/")
    proof = {"key": proving.id, "signature": proving.sign([begun["prove"]])} if proving else {}
    return begun["options"]["challenge"], proof


def enrol(person, key, proving=None):
    challenge, proof = begin(person, proving)
    return post(person, "passkeys/enrol/", {"name": "Phone", "credential": key.register(challenge), **proof})


def test_a_passkey_is_enrolled_once_and_offered_to_its_holder_alone(cast, sam):
    key = Authenticator()
    body = {"name": "<b>Phone", "credential": key.register(begin(sam)[0])}
    assert post(sam, "passkeys/enrol/", body) == {"key": key.id}
    assert post(sam, "passkeys/enrol/", body)["code"] == "expired"
    assert "<b>Phone Passkey" in words(sam.client.get("/keys/mine/"))
    assert [each["key"] for each in post(sam, "passkeys/")["passkeys"]] == [key.id]
    assert post(cast.support, "passkeys/") == {"passkeys": []}


def test_a_cookie_alone_enrols_no_passkey(cast):
    assert post(cast.supervisor, "passkeys/begin/")["code"] == "sign_in_again"


def test_a_password_alone_neither_adds_a_second_passkey_nor_revokes_the_first(sam):
    first, second = Authenticator(), Authenticator()
    enrol(sam, first)
    assert enrol(sam, second)["code"] == "passkey_needed"
    assert enrol(sam, second, proving=sam.key)["code"] == "passkey_needed"
    assert post(sam, f"{first.id}/revoke/", begin(sam)[1])["code"] == "passkey_needed"
    stale = begin(sam, first)[1]
    begin(sam)
    assert post(sam, f"{first.id}/revoke/", stale)["code"] == "bad_signature"
    assert enrol(sam, second, proving=first) == {"key": second.id}
    assert post(sam, f"{first.id}/revoke/", begin(sam, second)[1]) == {"key": first.id}
    assert [key.key_id for key in keys_of(sam.member)] == [sam.key.id, second.id]


def test_a_passkey_cannot_come_in_as_a_device_key(sam):
    assert post(sam, "", {"public": Authenticator().public})["code"] == "bad_key"


def test_a_lost_passkey_is_replaced_once_an_admin_has_revoked_it(cast, sam):
    lost, new = Authenticator(), Authenticator()
    enrol(sam, lost)
    cast.admin.client.post(f"/admin/keys/{lost.id}/revoke/")
    assert enrol(sam, new) == {"key": new.id}


def test_a_member_revokes_only_their_own_keys(cast, sam):
    path = f"{sam.key.id}/revoke/"
    assert post(cast.support, path)["code"] == post(cast.outsiders.admin, path)["code"] == "not_found"
    assert stranger().post(f"/keys/{path}").status_code == 403
    assert post(sam, path) == {"key": sam.key.id}
    assert "No keys yet" in words(sam.client.get("/keys/mine/"))
