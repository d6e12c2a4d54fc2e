"""What a slot's own rules, and the workflow's invariants, allow to be written."""

from stateward._codec import Json, as_text, same, shorten
from stateward._engine.queries import holds, slots_in
from stateward._engine.state import SessionState
from stateward._errors import RuleViolation

CODE = "slot_rule"


def check_rules(state: SessionState, slot: str, value: Json) -> None:
    spec, old = state.manifest.slots[slot], state.value(slot)
    if spec.transitions and not any(same(old, start) and same(value, end) for start, end in spec.transitions):
        allowed = ", ".join(as_text(end) for start, end in spec.transitions if same(old, start)) or "nothing"
        now = "empty" if old is None else as_text(old)
        raise RuleViolation(
            CODE, f"{slot} is {now}, so it can become {allowed}, not {shorten(as_text(value), 60)}."
        )
    if spec.rises and old is not None and value < old:
        raise RuleViolation(CODE, f"{slot} is {old} and only rises, so it cannot become {value}.")


def _just_written(state: SessionState, slot: str) -> bool:
    return slot in state.cells and state.cells[slot].seq == state.seq


def check_invariants(state: SessionState, written: tuple[str, ...]) -> None:
    for source, reason in state.manifest.invariants:
        slots = slots_in(state, source)
        # What a branch holds for the join is not in the slot yet, and is checked there.
        if not any(slot in written and _just_written(state, slot) for slot in slots):
            continue
        answer = holds(state, source, state.at)
        # While one of its slots is empty, an invariant may not have an answer yet.
        if answer is False or (answer is None and all(state.value(slot) is not None for slot in slots)):
            raise RuleViolation(CODE, reason)
