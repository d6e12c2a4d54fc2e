from importlib import import_module

import pytest

from tests.approvals.credit import asking, credit


@pytest.fixture
def ask(cast):
    """Opens a gate for a credit of this amount."""
    # Imported here because they need Django to be set up.
    actions, running = import_module("sessions.actions"), import_module("tests.support.running")

    def open_one(amount, workflow=credit, *, of=cast, **about):
        about |= {"actor": of.token.actor, "inputs": {"message": asking(amount)}}
        started = actions.start_session(of.tenant.id, running.known(workflow), **about)
        return import_module("tests.support.cast").open_gate(running.run_to_rest(started.state.id))

    return open_one
