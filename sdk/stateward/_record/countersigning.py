"""The log's key signs each event of a tenant's stream, so the database's owner cannot add a key or a role."""

from hashlib import sha256

from stateward._codec import JsonObject, write_time
from stateward._record.events import Event, Header, seal, serialise_body
from stateward._record.signatures import Signature, SigningKey, digest_of

LOG = "log"


def countersigned_digest(header: Header) -> str:
    when = write_time(header.at)
    return digest_of(
        "roster", header.stream, header.seq, header.prev, header.kind, header.actor, when, header.body
    )


def succession_digest(tenant: str, prev: str, public: str) -> str:
    """What a log's key signs to hand over to the next, at this place in the tenant's stream."""
    return digest_of("succession", tenant, prev, public)


def countersign(header: Header, body: JsonObject, salt: bytes, key: SigningKey) -> Event:
    if header.seq == 1:
        body = body | {"log_key": key.public}
    header.body = sha256(salt + serialise_body(body)).hexdigest()
    digests = (countersigned_digest(header),)
    header.signature = Signature(key.id, LOG, header.seq, "", "", digests, key.sign(digests))
    return seal(header, body, salt)
