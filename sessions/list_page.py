"""The list of a tenant's sessions."""

from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from accounts.access import MemberRequest, member_page
from accounts.api import query_choice
from accounts.paging import numbered_page
from sessions.models import STATUS_CHOICES, Session


@require_safe
@member_page
def session_list(request: MemberRequest) -> HttpResponse:
    sessions = Session.objects.filter(tenant=request.member.tenant).select_related("stream")
    if status := query_choice(request.GET, "status", [value for value, _ in STATUS_CHOICES]):
        sessions = sessions.filter(status=status)
    page = numbered_page(sessions.order_by("-started_at", "pk"), request.GET)
    template = "sessions/_rows.html" if "HX-Request" in request.headers else "sessions/list.html"
    return render(request, template, {"page": page, "status": status, "statuses": STATUS_CHOICES})
