"""Each gate of each workflow, with its policy in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from accounts.models import Tightening
from console.admin.workflows import versions_of
from ledger.models import Tenant
from stateward._codec import JsonObject
from stateward._engine.policies import ENDING_GATE, effective_policy
from stateward._manifest import GateSpec, Manifest, PolicySpec

_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60), ("second", 1))


@dataclass(frozen=True)
class GatePolicy:
    workflow: str
    name: str
    policy: PolicySpec
    rules: JsonObject

    @property
    def roles(self) -> list[str]:
        tiered = (role for tier in self.policy.tiers for role in tier.roles)
        return [*self.policy.roles, *self.policy.widen_to, *tiered]

    @property
    def as_written(self) -> list[str]:
        return list(_sentences(self.policy, {}))

    @property
    def in_force(self) -> list[str]:
        return list(_sentences(self.policy, self.rules))


def gates_of(tenant: Tenant) -> list[GatePolicy]:
    """A tightening holds for every version, so a gate is listed once, as the newest has it."""
    rules = {(each.workflow, each.gate): each.rules for each in Tightening.objects.filter(tenant=tenant)}
    found: dict[tuple[str, str], PolicySpec] = {}
    for version in versions_of(tenant):
        for name, policy in _policies(version.manifest):
            found.setdefault((version.manifest.name, name), policy)
    return [GatePolicy(*place, policy, rules.get(place, {})) for place, policy in found.items()]


def _policies(manifest: Manifest) -> Iterator[tuple[str, PolicySpec]]:
    yield from ((name, node.policy) for name, node in manifest.nodes.items() if isinstance(node, GateSpec))
    yield from ((name, tool.gate) for name, tool in manifest.tools.items() if tool.gate)
    if manifest.ending:
        yield ENDING_GATE, manifest.ending


def _sentences(written: PolicySpec, rules: JsonObject) -> Iterator[str]:
    policy = effective_policy(written, 0, rules)
    if policy.confirm:
        yield "The customer confirms first."
    yield f"{_who(policy)}."
    if policy.unless:
        yield f"No person is needed when {policy.unless}."
    for tier in sorted(written.tiers, key=lambda tier: tier.over):
        above = effective_policy(written, tier.over.next_plus(), rules)
        yield f"Over {f'{tier.over:,f} {policy.currency}'.strip()}: {_who(above)}."
    if policy.remind_seconds:
        yield f"A reminder goes out after {_duration(policy.remind_seconds)}."
    if policy.widen_seconds:
        yield f"After {_duration(policy.widen_seconds)}, {' or '.join(policy.widen_to)} may sign too."
    if policy.batch:
        yield "Several may be approved at once."
    yield f"It expires after {_duration(policy.expires_seconds)}."


def _who(policy: PolicySpec) -> str:
    people = "1 person" if policy.quorum == 1 else f"{policy.quorum} people"
    how = ", with a passkey" if policy.passkey else ""
    return f"{people} with the role {' or '.join(policy.roles)} must sign{how}"


def _duration(seconds: int) -> str:
    unit, count = next((unit, seconds // length) for unit, length in _UNITS if seconds % length == 0)
    return f"{count} {unit}{'' if count == 1 else 's'}"
