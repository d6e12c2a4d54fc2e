"""One session: its timeline beside its state, and the fragments that keep both up to date."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST, require_safe
from django_htmx.http import trigger_client_event

from accounts.access import MemberRequest, forbidden, member_page
from accounts.api import query_number
from accounts.models import Member, Role
from ledger.reading import read_event
from sessions import panels, timeline
from sessions.actions import retry_session
from sessions.model_calls import what_it_saw
from sessions.models import Session
from sessions.registry import load_manifest
from sessions.states import load_state
from stateward._codec import loads_stored
from stateward._engine.kinds import Kind
from stateward._engine.state import SessionState
from stateward._errors import RuleViolation

ROLES_THAT_RETRY = frozenset({Role.SUPERVISOR.value, Role.SUPPORT.value, Role.ADMIN.value})


def _session(request: MemberRequest, session_id: UUID) -> Session:
    return get_object_or_404(
        Session.objects.select_related("stream"), pk=session_id, tenant=request.member.tenant
    )


def _state(session: Session, at: int) -> SessionState:
    return load_state(str(session.pk), at, load_manifest(session.manifest))


def _may_retry(member: Member) -> bool:
    return not ROLES_THAT_RETRY.isdisjoint(member.roles)


def _overview(request: MemberRequest, session: Session) -> dict[str, Any]:
    """Everything but the timeline. With `?at=`, the state panel alone stays behind."""
    latest = _state(session, session.stream.seq)
    at = query_number(request.GET, "at", latest.seq, least=1, most=latest.seq)
    return {
        "session": session,
        "latest": latest,
        "banner": panels.banner(session, latest),
        "panel": panels.state_panel(latest if at == latest.seq else _state(session, at)),
        "pinned": at if "at" in request.GET else None,
        "may_retry": _may_retry(request.member),
    }


@require_safe
@member_page
def session_page(request: MemberRequest, session_id: UUID) -> HttpResponse:
    session = _session(request, session_id)
    rows = timeline.page_ending_at(session, session.stream.seq)
    context = _overview(request, session) | {"rows": rows, "shown": session.stream.seq}
    return render(request, "sessions/session.html", context)


@require_safe
@member_page
def updates(request: MemberRequest, session_id: UUID) -> HttpResponse:
    """What follows the last event that the page has."""
    session = _session(request, session_id)
    after = query_number(request.GET, "after", 0)
    if after >= session.stream.seq:
        return HttpResponse(status=204)
    until = min(after + timeline.EVENTS_ON_A_PAGE, session.stream.seq)
    rows = timeline.rows_between(session, after, until)
    context = _overview(request, session) | {"rows": rows, "shown": until}
    response = render(request, "sessions/_updates.html", context)
    if until < session.stream.seq:
        trigger_client_event(response, "session-advanced", after="swap")
    return response


@require_safe
@member_page
def earlier(request: MemberRequest, session_id: UUID) -> HttpResponse:
    session = _session(request, session_id)
    before = query_number(request.GET, "before", 1, least=1, most=session.stream.seq)
    rows = timeline.page_ending_at(session, before - 1)
    return render(request, "sessions/_earlier.html", {"session": session, "rows": rows})


@require_safe
@member_page
def event_detail(request: MemberRequest, session_id: UUID, seq: int) -> HttpResponse:
    session = _session(request, session_id)
    event = read_event(str(session.pk), seq) if 0 < seq <= session.stream.seq else None
    if event is None:
        raise Http404
    context: dict[str, Any] = {
        "session": session,
        "event": event,
        # A statement is one long line of JSON, and its own page shows it better.
        "body": {} if event.header.kind == Kind.GATE_OPENED else event.body,
        "raw": {"header": loads_stored(event.stored.header), "body": event.body},
    }
    if event.header.kind == Kind.MODEL_ASKED:
        context |= {"body": {}, "saw": what_it_saw(_state(session, seq - 1), event)}
    return render(request, "sessions/_event.html", context)


@require_POST
@member_page
def retry(request: MemberRequest, session_id: UUID) -> HttpResponse:
    session = _session(request, session_id)
    if not _may_retry(request.member):
        return forbidden(request, "Retrying a session needs the role supervisor, support or admin.")
    try:
        retry_session(session, actor=request.member.actor)
    except RuleViolation as violation:
        messages.error(request, violation.reason)
    return redirect("session", session.pk)
