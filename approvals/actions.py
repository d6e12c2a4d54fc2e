"""Signing a gate. The browser and key files both come through here."""

from django.db import transaction

from accounts.models import Member, PublicKey
from accounts.names import actor_names
from approvals.models import Gate, GateStatus
from ledger.append import hold_position
from sessions.commits import execute
from sessions.governor import governor_of
from stateward._engine.commands import Sign
from stateward._engine.state import SessionState
from stateward._errors import RuleViolation
from stateward._record.ballots import Ballot
from stateward._record.signatures import SigningKey


def sign_gate(member: Member, gate: Gate, ballot: Ballot, *, key: str, signature: str) -> SessionState:
    tenant = str(gate.tenant_id)
    governor_of(tenant)  # it may need to write to the tenant's stream, which is about to be held still
    try:
        with transaction.atomic():
            # Nobody can take the key or the role away between this read and the commit.
            position = hold_position(tenant)
            roles = (
                Member.objects.filter(tenant__id=tenant, id=member.id).values_list("roles", flat=True).first()
            )
            held = PublicKey.objects.filter(tenant__id=tenant, holder=member.actor, revoked_at=None)
            public = dict(held.values_list("key_id", "public")).get(key)
            if public is None:
                raise RuleViolation("bad_key", "This key is not one of yours, or it has been revoked.")
            command = Sign(
                gate=str(gate.id),
                ballot=ballot,
                signature=signature,
                signer=member.actor,
                public_key=public,
                roles=roles or (),
                roster=position,
            )
            return execute(tenant, str(gate.stream_id), command)
    except RuleViolation as violation:
        if violation.code != "gate_closed":
            raise
        raise RuleViolation("gate_closed", why_closed(Gate.objects.get(id=gate.id))) from None


def why_closed(gate: Gate) -> str:
    if gate.status in (GateStatus.APPROVED, GateStatus.REJECTED, GateStatus.DECLINED):
        return (
            f"{actor_names(gate.tenant_id, [gate.closed_by])[gate.closed_by]} has already {gate.status} this."
        )
    return f"This gate is no longer open: it is {gate.status}."


def sign_with_key_file(member: Member, gate: Gate, ballot: Ballot, key: SigningKey) -> SessionState:
    signature = key.sign(ballot.digests(gate.digest, gate.statement["salt"], member.actor))
    return sign_gate(member, gate, ballot, key=key.id, signature=signature)
