"""The policy that one gate really has: the workflow's, at the tier of its amount, as admins have tightened it."""

from collections.abc import Iterable
from decimal import Decimal

from stateward._codec import JsonObject
from stateward._conditions import condition, total_size
from stateward._engine.state import SessionState
from stateward._manifest import PolicySpec

ENDING_GATE = "ending"


def gate_names(kind: str, node: str, calls: Iterable[JsonObject]) -> list[str]:
    """What admins know this gate by: its tools, its Gate node, or "ending"."""
    return (
        sorted({call["tool"] for call in calls})
        if kind == "call"
        else [ENDING_GATE if kind == "ending" else node]
    )


def combined(tightenings: Iterable[JsonObject]) -> JsonObject:
    """The strictest of each: `quorum`, `passkey`, and `person`, which switches `unless` off."""
    found: JsonObject = {}
    for tightening in tightenings:
        found |= {name: max(value, found.get(name) or value) for name, value in tightening.items() if value}
    return dict(sorted(found.items()))


def price_of(state: SessionState, policy: PolicySpec, calls: list[JsonObject]) -> JsonObject:
    """Nothing if the gate has no amount. Its `amount` is None where that cannot be worked out."""
    previews = [call["preview"] for call in calls if (call.get("preview") or {}).get("amount") is not None]
    currencies = {preview["currency"] for preview in previews}
    if policy.amount:
        source = condition(policy.amount)
        slots = {name: state.value(name) for name in source.names if name in state.manifest.slots}
        counted = calls if source.names & {"args", "preview"} else calls[:1]
        parts = [
            source.number(slots | {"args": call["args"], "preview": call.get("preview")}) for call in counted
        ]
    elif previews or policy.tiers:
        parts = [Decimal(preview["amount"]) for preview in previews] if len(currencies) == 1 else [None]
    else:
        return {}
    return {
        "amount": total_size(parts),
        "currency": policy.currency or (currencies.pop() if len(currencies) == 1 else ""),
    }


def effective_policy(policy: PolicySpec, amount: Decimal | int | None, tightened: JsonObject) -> PolicySpec:
    changes: JsonObject = {}
    for tier in sorted(policy.tiers, key=lambda tier: tier.over):
        if amount is None or amount > tier.over:
            passkey = changes.get("passkey", policy.passkey) or tier.passkey
            changes = {"roles": tier.roles, "quorum": tier.quorum, "unless": None, "passkey": passkey}
    policy = policy.model_copy(update=changes)
    if not tightened:
        return policy
    return policy.model_copy(
        update={
            "quorum": max(policy.quorum, tightened.get("quorum", 1)),
            "passkey": policy.passkey or bool(tightened.get("passkey")),
            "unless": None if tightened.get("person") else policy.unless,
        }
    )
