"""Questions about the call that a branch has before it."""

from stateward._engine.commands import Place
from stateward._engine.state import Branch


def place_of(branch: Branch) -> Place:
    return Place(branch.id, branch.visit, branch.calls[0].position)


def is_in_flight(branch: Branch) -> bool:
    """Its effect has begun, and nobody has given up on hearing how it went."""
    return bool(branch.calls and branch.calls[0].in_flight and not branch.halt)
