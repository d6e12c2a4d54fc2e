"""A passkey in software, for tests that need no browser."""

import os
from hashlib import sha256

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa
from webauthn.helpers import bytes_to_base64url, encode_cbor

from stateward._codec import dumps
from stateward._record.passkeys import Passkey, pack
from stateward._record.signatures import key_id, signed_bytes

PRESENT, VERIFIED, HAS_KEY = 1, 4, 64


def _key(algorithm):
    if algorithm == "Ed25519":
        key = ed25519.Ed25519PrivateKey.generate()
        return key, (), {1: 1, 3: -8, -1: 6, -2: key.public_key().public_bytes_raw()}
    if algorithm == "ES256":
        key = ec.generate_private_key(ec.SECP256R1())
        point = key.public_key().public_numbers()
        cose = {1: 2, 3: -7, -1: 1, -2: point.x.to_bytes(32), -3: point.y.to_bytes(32)}
        return key, (ec.ECDSA(hashes.SHA256()),), cose
    key = rsa.generate_private_key(65537, 2048)
    cose = {1: 3, 3: -257, -1: key.public_key().public_numbers().n.to_bytes(256), -2: b"\1\0\1"}
    return key, (padding.PKCS1v15(), hashes.SHA256()), cose


class Authenticator:
    def __init__(self, algorithm="Ed25519"):
        self._private, self._how, cose = _key(algorithm)
        self.passkey = Passkey(encode_cbor(cose), os.urandom(16), "localhost", "http://localhost")
        self.public = self.passkey.public
        self.id = key_id(self.public)

    def _data(self, kind, challenge, flags, rp_id="localhost", **client):
        client = {"type": kind, "challenge": challenge, "origin": self.passkey.origin} | client
        return sha256(rp_id.encode()).digest() + bytes([flags, 0, 0, 0, 0]), dumps(client)

    def register(self, challenge):
        data, client = self._data("webauthn.create", challenge, PRESENT | VERIFIED | HAS_KEY)
        data += bytes(16) + b"\0\x10" + self.passkey.credential + self.passkey.cose_key
        attestation = encode_cbor({"fmt": "none", "attStmt": {}, "authData": data})
        identity = bytes_to_base64url(self.passkey.credential)
        response = {"clientDataJSON": client, "attestationObject": attestation}
        response = {name: bytes_to_base64url(value) for name, value in response.items()}
        return {"id": identity, "rawId": identity, "type": "public-key", "response": response}

    def sign(self, digests, flags=PRESENT | VERIFIED, **changes):
        challenge = bytes_to_base64url(sha256(signed_bytes(digests)).digest())
        data, client = self._data("webauthn.get", challenge, flags, **changes)
        return pack(data, client, self._private.sign(data + sha256(client).digest(), *self._how))
