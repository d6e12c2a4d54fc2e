import json

import pytest
from webauthn.helpers import bytes_to_base64url, parse_attestation_object

from stateward import RuleViolation
from stateward._record.passkeys import PASSKEY_PREFIX, Passkey, pack
from stateward._record.signatures import SigningKey, check_signature, key_id
from tests.support.authenticator import PRESENT, Authenticator
from tests.support.data import public_data


def accepted(check, *arguments):
    try:
        check(*arguments)
    except RuleViolation:
        return False
    return True


@pytest.mark.parametrize("algorithm", ["Ed25519", "ES256", "RS256"])
def test_a_passkey_signs_these_digests_and_no_others(algorithm):
    key = Authenticator(algorithm)
    value = key.sign(["a"])
    assert accepted(check_signature, key.public, ["a"], value)
    assert not accepted(check_signature, key.public, ["b"], value)
    assert not accepted(check_signature, Authenticator(algorithm).public, ["a"], value)


@pytest.mark.parametrize(
    "change",
    [{"flags": PRESENT}, {"crossOrigin": True}, {"origin": "http://localhost:1"}, {"rp_id": "example.org"}],
)
def test_an_assertion_needs_a_verified_user_on_the_enrolled_site(change):
    key = Authenticator()
    assert not accepted(check_signature, key.public, ["a"], key.sign(["a"], **change))


def test_neither_kind_of_signature_passes_for_the_other():
    passkey, file = Authenticator(), SigningKey()
    assertion = passkey.sign(["a"])
    assert not accepted(check_signature, file.public, ["a"], PASSKEY_PREFIX + file.sign(["a"]))
    assert not accepted(check_signature, file.public, ["a"], assertion)
    assert not accepted(check_signature, passkey.public, ["a"], assertion.removeprefix(PASSKEY_PREFIX))
    assert not accepted(check_signature, passkey.public, ["a"], assertion + "=")


@pytest.mark.parametrize("public", ["webauthn.", "webauthn.é", pack(b"\xa0", b"a", b"b", b"c")])
def test_what_is_no_passkey_has_no_id(public):
    assert not accepted(key_id, public)


def test_the_published_vectors_get_the_right_verdicts():
    vectors = json.loads(public_data("vectors/webauthn/vectors.json").read_text())
    site, verdicts, expected = (vectors["rp_id"], vectors["origin"]), {}, {}
    for case in vectors["cases"]:
        made, used = (
            {name: bytes.fromhex(value) for name, value in case[step].items()}
            for step in ("registration", "authentication")
        )
        data = parse_attestation_object(made["attestationObject"]).auth_data
        identity = bytes_to_base64url(made["credential_id"])
        response = {name: bytes_to_base64url(made[name]) for name in ("clientDataJSON", "attestationObject")}
        credential = {"id": identity, "rawId": identity, "type": "public-key", "response": response}
        cose_key = data.attested_credential_data.credential_public_key
        passkey = Passkey.read(Passkey(cose_key, made["credential_id"], *site).public)
        assertion = pack(used["authenticatorData"], used["clientDataJSON"], used["signature"])
        verdicts[case["name"]] = (
            accepted(Passkey.register, credential, made["challenge"], *site),
            accepted(passkey.check, used["challenge"], assertion),
        )
        framed = json.loads(used["clientDataJSON"]).get("crossOrigin")
        verified = (data.flags.uv, used["authenticatorData"][32] & 4)
        expected[case["name"]] = tuple(bool(each) and not framed for each in verified)
    assert verdicts == expected
    assert [name for name, both in verdicts.items() if all(both)] == ["packed-es256"]
