from base64 import b64encode

import pytest
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils

from stateward import RuleViolation
from stateward._record.signatures import SigningKey, check_signature, key_id, signed_bytes, write_public_key


def test_a_browsers_p256_signature_covers_only_its_digests():
    key = ec.generate_private_key(ec.SECP256R1())
    r, s = utils.decode_dss_signature(key.sign(signed_bytes(["a"]), ec.ECDSA(hashes.SHA256())))
    public, value = write_public_key(key.public_key()), b64encode(r.to_bytes(32) + s.to_bytes(32)).decode()
    check_signature(public, ["a"], value)
    for digests, wrong in [(["b"], value), (["a"], value[:-4]), (["a"], "é")]:
        with pytest.raises(RuleViolation, match="not made by this key"):
            check_signature(public, digests, wrong)


def test_a_signature_has_one_spelling():
    key = SigningKey()
    value = key.sign(["a"])
    with pytest.raises(RuleViolation, match="not made by this key"):
        check_signature(key.public, ["a"], value[:-3] + chr(ord(value[-3]) + 1) + "==")


def test_another_curve_is_refused():
    with pytest.raises(RuleViolation, match="Ed25519 or P-256"):
        key_id(write_public_key(ec.generate_private_key(ec.SECP384R1()).public_key()))


def test_a_key_file():
    key = SigningKey()
    assert SigningKey.from_pem(key.to_pem()).id == key.id
    with pytest.raises(RuleViolation, match="PEM"):
        SigningKey.from_pem(b"not a key")
