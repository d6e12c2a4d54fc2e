"""One gate: its statement, where it stands, and the signing of it."""

from typing import Literal
from uuid import UUID

from django.http import HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST, require_safe
from pydantic import BaseModel

from accounts.access import MemberRequest, member_endpoint, member_page
from accounts.api import read_json, read_shape
from approvals.actions import sign_gate
from approvals.inbox_page import queue, waiting_for
from approvals.models import Gate
from approvals.standing import follows_a_rejection, standing, why_never
from approvals.statement_view import arrange
from sessions.registry import load_manifest
from stateward import _limits as limits
from stateward._codec import JsonObject
from stateward._manifest import ENDINGS, AgentSpec, GateSpec, Manifest
from stateward._record.ballots import Ballot


class SignRequest(BaseModel):
    verdict: Literal["approve", "reject"]
    reason: str = ""
    message: str = ""
    seen: int = 0
    key: str
    signature: str


def _gate(request: MemberRequest, gate_id: UUID) -> Gate:
    gates = Gate.objects.select_related("stream__session")
    return get_object_or_404(gates, id=gate_id, tenant=request.member.tenant)


def _where_it_stands(request: MemberRequest, gate: Gate) -> dict[str, object]:
    member = request.member
    following = waiting_for(member).exclude(id=gate.id).order_by("opened_at", "pk")
    return {
        "gate": gate,
        "standing": standing(member, gate, load_manifest(gate.stream.session.manifest)),
        "next_gate": following.values_list("id", flat=True).first(),
    }


def _agent_listens(statement: JsonObject, manifest: Manifest) -> bool:
    """Whether a rejection's message can reach a model. From a Gate node it travels on the Proposal."""
    node = manifest.nodes.get(statement["node"])
    if not isinstance(node, GateSpec):
        return isinstance(node, AgentSpec)
    return node.rejected not in ENDINGS and any(
        isinstance(each, AgentSpec) and node.proposal in each.sees for each in manifest.nodes.values()
    )


@require_safe
@member_page
def decision(request: MemberRequest, gate_id: UUID) -> HttpResponse:
    gate = _gate(request, gate_id)
    manifest, statement = load_manifest(gate.stream.session.manifest), gate.statement
    context = {
        "current": gate.id,
        "session": gate.stream.session,
        "statement": statement,
        "view": arrange(statement, manifest),
        "has_form": not why_never(request.member, gate),
        "agent_listens": _agent_listens(statement, manifest),
        "follows_a_rejection": follows_a_rejection(gate),
        "longest_reason": limits.REASON_CHARACTERS,
    }
    return render(
        request, "approvals/decision.html", queue(request) | _where_it_stands(request, gate) | context
    )


@require_safe
@member_page
def decision_standing(request: MemberRequest, gate_id: UUID) -> HttpResponse:
    return render(
        request, "approvals/_standing_update.html", _where_it_stands(request, _gate(request, gate_id))
    )


@require_POST
@member_endpoint
def sign(request: MemberRequest, gate_id: UUID) -> HttpResponse:
    gate, asked = _gate(request, gate_id), read_shape(SignRequest, read_json(request))
    ballot = Ballot(verdict=asked.verdict, reason=asked.reason, message=asked.message, seen=asked.seen)
    state = sign_gate(request.member, gate, ballot, key=asked.key, signature=asked.signature)
    return JsonResponse({"version": state.seq})
