"""The board: a tenant's sessions, with those that need a person first."""

import re

from django.db.models import Case, Q, When
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest, member_page
from accounts.api import query_choice
from accounts.paging import numbered_page
from sessions.models import STATUS_CHOICES, Session, Subject
from sessions.queueing import with_queue
from sessions.stepping_in import may_step_in
from stateward._engine.state import Status

URGENCIES = {
    "Need a person": (Status.ESCALATED,),
    "Held by staff": (Status.PAUSED,),
    "In review": (Status.WAITING_FOR_APPROVAL,),
    "Under way": (Status.RUNNING, Status.WAITING_FOR_INPUT),
    "Ended": (Status.COMPLETED, Status.REJECTED, Status.CANCELLED),
}
_URGENCY = Case(*(When(status__in=each, then=rank) for rank, each in enumerate(URGENCIES.values())))
_START_OF_AN_ID = re.compile(r"([0-9a-f]{4,32})")


def _matching(search: str) -> Q:
    found = Q(reference__icontains=search) | Q(pk__in=Subject.objects.filter(subject=search).values("stream"))
    if _START_OF_AN_ID.fullmatch(digits := search.lower().replace("-", "")):
        found |= Q(stream__id__range=(digits.ljust(32, "0"), digits.ljust(32, "f")))
    return found


@require_safe
@member_page
def session_list(request: MemberRequest) -> HttpResponse:
    sessions = with_queue(Session.objects.filter(tenant=request.member.tenant).select_related("stream"))
    if status := query_choice(request.GET, "status", [value for value, _ in STATUS_CHOICES]):
        sessions = sessions.filter(status=status)
    if people := query_choice(request.GET, "queue", ["people"]):
        sessions = sessions.filter(with_people=True)
    # PostgreSQL refuses a NUL, and no label holds one.
    if search := request.GET.get("q", "").replace("\x00", "").strip():
        sessions = sessions.filter(_matching(search))
    # In a queue, whoever has waited longest comes first.
    ordered = sessions.annotate(urgency=_URGENCY).order_by(
        "urgency", "started_at" if people else "-started_at", "pk"
    )
    context = {
        "page": numbered_page(ordered, request.GET),
        "status": status,
        "statuses": STATUS_CHOICES,
        "people": people,
        "search": search,
        "may_start": may_step_in(request.member),
    }
    return render(
        request, "sessions/_rows.html" if "HX-Request" in request.headers else "sessions/list.html", context
    )
