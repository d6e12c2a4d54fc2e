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
    for_others: bool


def _gates_for_roles_of(member: Member) -> QuerySet[Gate]:
    return Gate.objects.filter(tenant=member.tenant, roles__overlap=member.roles)


def waiting_for(member: Member) -> QuerySet[Gate]:
    return _gates_for_roles_of(member).filter(status=GateStatus.OPEN, expires_at__gt=timezone.now())


def is_signer(member: Member) -> bool:
    return Role.SUPERVISOR in member.roles or _gates_for_roles_of(member).exists()


def queue(request: MemberRequest) -> dict[str, Any]:
    member = request.member
    show = query_choice(request.GET, "show", ["open", "done"]) or "open"
    gates = Gate.objects.filter(tenant=member.tenant).select_related("stream__session")
    if show == "open":
        # Oldest first, so that an arrival never moves the rows above it.
        gates = gates.filter(status=GateStatus.OPEN).order_by("opened_at", "pk")
    else:
        gates = gates.exclude(status=GateStatus.OPEN).order_by("-closed_at", "pk")
    page = numbered_page(gates, request.GET)
    names = actor_names(member.tenant_id, (gate.closed_by for gate in page.rows))
    entries = [
        Entry(
            gate,
            title_of(gate.statement),
            summary_of(gate.statement),
            names[gate.closed_by],
            set(gate.roles).isdisjoint(member.roles),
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
