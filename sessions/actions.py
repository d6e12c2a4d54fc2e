"""What callers can do to a session. The API, the console and the commands all come through here."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple
from uuid import uuid4

from django.db import IntegrityError, transaction

from ledger.append import lock_stream
from ledger.models import Stream
from sessions.commits import commit, execute
from sessions.governor import context_now, governor_of
from sessions.models import RequestKey, Session
from sessions.registry import find_workflow, store_manifest
from sessions.states import load_state
from stateward import Workflow
from stateward._authoring.workflow import result_to_store, values_to_store
from stateward._codec import JsonObject, dumps, label, plain
from stateward._engine import commands
from stateward._engine.decide import decide
from stateward._engine.decide.calls import unknown_outcomes
from stateward._engine.state import SessionState
from stateward._errors import require

Values = Mapping[str, object]


class Outcome(NamedTuple):
    state: SessionState
    repeated: bool = False
    """An earlier request with the same idempotency key did the work."""


def start_session(
    tenant: object,
    workflow: Workflow,
    *,
    actor: str,
    inputs: Values | None = None,
    facts: Values | None = None,
    subjects: Sequence[str] = (),
    reference: str = "",
    key: str | None = None,
) -> Outcome:
    values = _values(workflow, inputs, facts)
    request = _request(key, [workflow.name, values, subjects, reference])
    if earlier := _earlier(str(tenant), request):
        return earlier
    command = commands.Start(
        tenant=str(tenant),
        actor=actor,
        subjects=tuple(subjects),
        reference=reference,
        request=request,
        **values,
    )
    blank = SessionState(str(uuid4()), workflow._manifest)
    change = decide(blank, command, context_now(governor_of(str(tenant))))
    store_manifest(workflow._manifest)
    try:
        with transaction.atomic():
            Stream.objects.create(id=blank.id, tenant_id=str(tenant))
            commit(change)
    except IntegrityError:
        if earlier := _earlier(str(tenant), request):
            return earlier
        raise
    return Outcome(change.after)


def send_input(
    session: Session,
    *,
    actor: str,
    inputs: Values | None = None,
    facts: Values | None = None,
    expected_version: int | None = None,
    key: str | None = None,
) -> Outcome:
    values = _values(find_workflow(session.manifest), inputs, facts)
    request = _request(key, values)
    command = commands.Provide(actor=actor, expected_version=expected_version, request=request, **values)
    if request is None:
        return Outcome(_execute(session, command))
    governor_of(str(session.tenant_id))  # it may lock the tenant's stream, which must come before a session's
    with transaction.atomic():
        lock_stream(str(session.pk))
        return _earlier(str(session.pk), request) or Outcome(_execute(session, command))


def writes_a_fact(session: Session, key: str) -> bool:
    """Whether settling this effect as having happened would write a Fact."""
    state = load_state(str(session.pk))
    branch = unknown_outcomes(state).get(key)
    return bool(branch and state.manifest.tools[branch.calls[0].name].writes)


def settle_effect(
    session: Session,
    *,
    actor: str,
    key: str,
    outcome: commands.Outcome,
    result: object = None,
    reason: str = "",
) -> SessionState:
    workflow, value = find_workflow(session.manifest), plain(result, "result")
    branch = unknown_outcomes(load_state(str(session.pk))).get(key)
    if workflow and branch and outcome == "happened":
        value = result_to_store(workflow, branch.calls[0].name, result)
    return _execute(
        session, commands.Settle(actor=actor, key=key, outcome=outcome, value=value, reason=reason)
    )


def retry_session(session: Session, *, actor: str, reason: str = "") -> SessionState:
    return _execute(session, commands.Resume(actor=actor, reason=reason))


def _execute(session: Session, command: commands.Command) -> SessionState:
    return execute(str(session.tenant_id), str(session.pk), command)


def _values(workflow: Workflow | None, inputs: Values | None, facts: Values | None) -> JsonObject:
    """Without the workflow's code, only the manifest's schemas check the values."""
    given = {"inputs": inputs or {}, "facts": facts or {}}
    return {
        name: values_to_store(workflow, values) if workflow else plain(values, name)
        for name, values in given.items()
    }


def _request(key: str | None, content: object) -> JsonObject | None:
    if not key:
        return None
    return {
        "key": label(key, "The idempotency key"),
        "fingerprint": sha256(dumps(plain(content))).hexdigest(),
    }


def _earlier(scope: str, request: JsonObject | None) -> Outcome | None:
    used = RequestKey.objects.filter(scope=scope, key=request["key"]).first() if request else None
    if used is None or request is None:
        return None
    same = used.fingerprint == request["fingerprint"]
    require(same, "key_reused", "This idempotency key was already used for a different request.")
    return Outcome(load_state(str(used.stream_id)), repeated=True)
