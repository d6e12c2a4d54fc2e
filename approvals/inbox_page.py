"""The inbox: the gates that wait, and those that are done."""

from typing import Any, NamedTuple

from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest, member_page
from accounts.api import query_choice, query_id
from accounts.models import Member, Role
from accounts.names import actor_names
from accounts.paging import numbered_page
from approvals.models import Gate, GateStatus
from approvals.statement_view import summary_of, title_of


class Entry(NamedTuple):
    gate: Gate
    title: str
    summary: list[tuple[str, str]]
    closed_by: str
    remark: str


def _gates_for_roles_of(member: Member) -> QuerySet[Gate]:
    return Gate.objects.filter(tenant=member.tenant, roles__overlap=member.roles)


def waiting_for(member: Member) -> QuerySet[Gate]:
    """The gates that this member could sign now."""
    gates = _gates_for_roles_of(member).filter(status=GateStatus.OPEN, expires_at__gt=timezone.now())
    return gates.exclude(asked_by=member.actor).exclude(signers__contains=[member.actor])


def is_signer(member: Member) -> bool:
    return Role.SUPERVISOR in member.roles or _gates_for_roles_of(member).exists()


def _remark(member: Member, gate: Gate) -> str:
    if set(gate.roles).isdisjoint(member.roles):
        return f"For {' or '.join(gate.roles)}"
    if gate.asked_by == member.actor:
        return "You asked for this"
    if member.actor in gate.signers:
        return "You have signed"
    return "Customer confirmed" if gate.statement["policy"].get("confirm") else ""


def queue(request: MemberRequest) -> dict[str, Any]:
    member = request.member
    show = query_choice(request.GET, "show", ["open", "done"]) or "open"
    gates = Gate.objects.filter(tenant=member.tenant).select_related("stream__session")
    if show == "open":
        # Oldest first, so that an arrival never moves the rows above it.
        gates = gates.filter(status=GateStatus.OPEN).order_by("opened_at", "pk")
    else:
        gates = gates.exclude(closed_at=None).order_by("-closed_at", "pk")
    page = numbered_page(gates, request.GET)
    names = actor_names(member.tenant_id, (gate.closed_by for gate in page.rows))
    entries = [
        Entry(
            gate,
            title_of(gate.statement),
            summary_of(gate.statement),
            names[gate.closed_by],
            _remark(member, gate),
        )
        for gate in page.rows
    ]
    return {"show": show, "page": page, "entries": entries}


@require_safe
@member_page
def inbox(request: MemberRequest) -> HttpResponse:
    template = "approvals/_queue.html" if "HX-Request" in request.headers else "approvals/inbox.html"
    return render(request, template, queue(request) | {"current": query_id(request.GET, "current")})


@require_safe
@member_page
def inbox_count(request: MemberRequest) -> HttpResponse:
    return render(request, "approvals/_count.html", {"count": waiting_for(request.member).count()})
