"""Asking, claiming the Decision, and reporting what came of it."""

from hashlib import sha256

from accounts.models import ApiToken
from gateway.asking.manifests import ARGUMENTS, is_request, opening_of
from gateway.asking.shapes import ApprovalReply, Ask, Report
from gateway.asking.standing import standing_of
from gateway.calls import is_in_flight, place_of
from gateway.policies import policy_for
from ledger.reading import read_events
from sessions.actions import Outcome, start_session
from sessions.commits import Locked, locked
from sessions.models import RequestKey, Session
from sessions.states import load_state
from stateward._codec import check_size, same
from stateward._engine import commands
from stateward._engine.due import awaits_outsider
from stateward._engine.kinds import Kind
from stateward._engine.state import MAIN
from stateward._errors import RuleViolation, require
from stateward._manifest import REQUEST_PREFIX
from stateward._references import conceal

MOST_LATE_OUTCOMES = 10


def ask(token: ApiToken, asked: Ask) -> Outcome:
    key = asked.key and f"{REQUEST_PREFIX}{sha256(asked.key.encode()).hexdigest()}"
    if earlier := _earlier(token, key, asked):
        return earlier
    check_size(asked.arguments, "The arguments")
    opening = opening_of(asked, policy_for(token.tenant_id, asked.policy, asked.action))
    try:
        return start_session(
            token.tenant_id,
            opening.manifest,
            actor=token.actor,
            inputs=opening.inputs,
            facts=asked.facts,
            subjects=asked.subjects,
            reference=asked.reference,
            key=key,
        )
    except RuleViolation as violation:
        if violation.code == "key_reused" and (earlier := _earlier(token, key, asked)):
            return earlier
        raise


def _earlier(token: ApiToken, key: str | None, asked: Ask) -> Outcome | None:
    """Its evidence may differ: a node that runs again gathers it afresh, and still means the same request."""
    used = RequestKey.objects.filter(scope=token.tenant_id, key=key).first() if key else None
    if used is None:
        return None
    state = load_state(str(used.stream_id))
    require(
        is_request(state.manifest)
        and state.manifest.name == REQUEST_PREFIX + asked.policy
        and asked.action in state.manifest.tools
        and same(state.value(ARGUMENTS), asked.arguments),
        "key_reused",
        "This key was already used for a request with another action, policy or arguments.",
    )
    return Outcome(state, repeated=True)


def claim(session: Session) -> ApprovalReply:
    granted = False
    with locked(session.tenant_id, session.pk) as held:
        branch = held.state.branches.get(MAIN)
        if branch and awaits_outsider(held.state, branch):
            # A Decision that has expired meanwhile gets a new gate instead.
            after = held.execute(commands.StartEffect(place_of(branch), held.state.seq))
            granted = any(map(is_in_flight, after.branches.values()))
    return standing_of(held.state).model_copy(update={"granted": granted})


def report(session: Session, told: Report) -> ApprovalReply:
    result = conceal(told.result, None, "The result")
    check_size(result, "The result")
    refusal = (told.reason or "No reason was given.") if told.outcome == "failed" else None
    with locked(session.tenant_id, session.pk) as held:
        branch = held.state.branches.get(MAIN)
        if not (branch and is_in_flight(branch)):
            _report_late(held, told, refusal)
        elif told.outcome == "unknown":
            held.execute(commands.RecordFailure(MAIN, told.reason or "Its asker does not know.", final=True))
        else:
            held.execute(commands.RecordResult(place_of(branch), held.state.seq, result, refusal))
    return standing_of(held.state)


def _report_late(held: Locked, told: Report, refusal: str | None) -> None:
    """Once a person has been asked, an outcome changes nothing, and is kept for them to read."""
    standing, events = standing_of(held.state), list(read_events(held.state.id))
    require(standing.effect_key, "not_claimed", "Nobody has claimed this request, so it has no outcome.")
    if any(event.header.kind in (Kind.TOOL_RETURNED, Kind.TOOL_REFUSED) for event in events):
        repeated = standing.status == told.outcome and (refusal or same(standing.result, told.result))
        require(repeated, "already_reported", "Another outcome was already reported, and that one stands.")
        return
    late = [
        [each.body["value"], each.body["refusal"]] for each in events if each.header.kind == Kind.EFFECT_LATE
    ]
    if told.outcome == "unknown" or any(same(each, [told.result, refusal]) for each in late):
        return
    require(len(late) < MOST_LATE_OUTCOMES, "already_reported", "Too many outcomes were already reported.")
    place = commands.Place(MAIN, 1, 0)
    held.execute(commands.RecordLateResult(place, standing.action, standing.effect_key, told.result, refusal))
