"""What callers can do to a session. The API, the console and the commands all come through here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from uuid import uuid4

from django.db import IntegrityError, transaction

from ledger.append import lock_stream
from ledger.models import Stream
from ledger.vault import SessionVault, keyed_digest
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
from stateward._manifest import Manifest
from stateward._references import conceal

Values = Mapping[str, object]


class Outcome(NamedTuple):
    state: SessionState
    repeated: bool = False
    """An earlier request with the same idempotency key did the work."""


def start_session(
    tenant: object,
    workflow: Workflow | Manifest,
    *,
    actor: str,
    inputs: Values | None = None,
    facts: Values | None = None,
    subjects: Sequence[str] = (),
    reference: str = "",
    key: str | None = None,
) -> Outcome:
    """A manifest alone will do for a workflow whose nodes run outside."""
    code, manifest = (workflow, workflow._manifest) if isinstance(workflow, Workflow) else (None, workflow)
    request = _request(key, [workflow.name, inputs or {}, facts or {}, subjects, reference])
    if earlier := _earlier(str(tenant), request):
        return earlier
    blank, governor = SessionState(str(uuid4()), manifest), governor_of(str(tenant))
    store_manifest(manifest)
    try:
        with transaction.atomic():
            values = stored_values(code, SessionVault(blank.id, str(tenant)), inputs, facts)
            about: JsonObject = {"subjects": tuple(subjects), "reference": reference, "request": request}
            change = decide(
                blank,
                commands.Start(tenant=str(tenant), actor=actor, **about | values),
                context_now(governor),
            )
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
    session_id, request = str(session.pk), _request(key, [inputs or {}, facts or {}])
    governor_of(str(session.tenant_id))  # it may lock the tenant's stream, which must come before a session's
    with transaction.atomic():
        if request:
            lock_stream(session_id)
        if earlier := _earlier(session_id, request):
            return earlier
        values = stored_values(find_workflow(session.manifest), SessionVault(session_id), inputs, facts)
        command = commands.Provide(actor=actor, expected_version=expected_version, request=request, **values)
        return Outcome(execute_on(session, command))


def confirm_gate(session: Session, gate: str, *, customer: str, agreed: bool) -> SessionState:
    return execute_on(session, commands.Confirm(gate=gate, customer=customer, agreed=agreed))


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
    workflow, value = find_workflow(session.manifest), conceal(plain(result, "result"), None, "result")
    branch = unknown_outcomes(load_state(str(session.pk))).get(key)
    if workflow and branch and outcome == "happened":
        value = result_to_store(workflow, branch.calls[0].name, result, SessionVault(str(session.pk)))
    return execute_on(
        session, commands.Settle(actor=actor, key=key, outcome=outcome, value=value, reason=reason)
    )


def retry_session(session: Session, *, actor: str, reason: str = "") -> SessionState:
    return execute_on(session, commands.Resume(actor=actor, reason=reason))


def execute_on(session: Session, command: commands.Command) -> SessionState:
    return execute(str(session.tenant_id), str(session.pk), command)


def stored_values(
    workflow: Workflow | None, vault: SessionVault, inputs: Values | None, facts: Values | None
) -> JsonObject:
    """Without the workflow's code, only the manifest's schemas check the values."""
    given = {"inputs": inputs or {}, "facts": facts or {}}
    if workflow is None:
        return {name: conceal(plain(values, name), None, name) for name, values in given.items()}
    return {name: values_to_store(workflow, values, vault) for name, values in given.items()}


def _request(key: str | None, content: object) -> JsonObject | None:
    if not key:
        return None
    # Keyed, since the request may hold a secret.
    return {"key": label(key, "The idempotency key"), "fingerprint": keyed_digest(dumps(plain(content)))}


def _earlier(scope: str, request: JsonObject | None) -> Outcome | None:
    used = RequestKey.objects.filter(scope=scope, key=request["key"]).first() if request else None
    if used is None or request is None:
        return None
    same = used.fingerprint == request["fingerprint"]
    require(same, "key_reused", "This idempotency key was already used for a different request.")
    return Outcome(load_state(str(used.stream_id)), repeated=True)
