"""One tool call: its preview or its intent first, then the call, then what came of it."""

from stateward._authoring.tools import EffectKey, bind
from stateward._authoring.workflow import Workflow, result_to_store
from stateward._engine import commands
from stateward._engine.plans import preview_call, preview_due
from stateward._engine.queries import effect_key, exact_arguments
from stateward._engine.state import Branch
from stateward._errors import BadValue, Refused, RuleViolation
from stateward._loop.failures import record_failure
from stateward._loop.store import LeaseLost, Store
from stateward._secrets import Disclosure


def call_tool(workflow: Workflow, store: Store, branch: Branch) -> None:
    state, secrets = store.state, Disclosure(store.vault)
    previewed = preview_due(state, branch)
    call = preview_call(state, previewed) if previewed else branch.calls[0]
    spec = state.manifest.tools[call.name]
    place = commands.Place(branch.id, branch.visit, call.position)
    key = EffectKey(effect_key(state, branch, call), state.id, call.position)
    run = bind(workflow._tools[call.name], secrets.reveal(exact_arguments(state, call)), key)
    if spec.needs_intent:
        store.submit(commands.StartEffect(place, state.seq))
        current = store.state.branches.get(branch.id)
        if not (current and current.calls and current.calls[0].in_flight):
            return
    value, refusal = None, None
    try:
        with store.calling_out():
            result = run()
    except Refused as refused:
        refusal = secrets.scrub(str(refused)) or "Refused."
    except Exception as error:
        record_failure(store, branch, error, secrets.scrub)
        return
    try:
        if refusal is None:
            value = secrets.scrub(
                result_to_store(workflow, call.name, result, store.vault, preview=bool(previewed))
            )
        record = commands.RecordPreview if previewed else commands.RecordResult
        store.submit(record(place, state.seq, value, refusal))
    except BadValue as error:
        reason = secrets.scrub(f"Its result was refused. {error.reason}")
        store.submit(commands.RecordFailure(branch.id, reason, final=True))
    except (LeaseLost, RuleViolation):
        if spec.effect != "none":
            store.submit_late(commands.RecordLateResult(place, call.name, key, value, refusal))
        raise
