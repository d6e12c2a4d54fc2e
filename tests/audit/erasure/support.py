from datetime import timedelta

from django.utils import timezone

from audit.erasure.orders import finish_due_erasures, finish_now, order_erasure
from audit.erasure.plans import Selection, plan_erasure
from audit.models.holds import PendingErasure
from examples.refund import refund
from ledger.models import StoredEvent
from sessions.actions import start_session
from sessions.models import Session
from tests.support.running import known, run_to_rest

ENDS, WAITS = "INV-1002", "INV-1001"


def start(cast, *subjects, workflow=refund, **inputs):
    inputs = inputs or {"message": ENDS}
    started = start_session(
        cast.tenant.id, known(workflow), actor=cast.token.actor, inputs=inputs, subjects=subjects
    )
    return run_to_rest(started.state.id)


def order(cast, **selection):
    plan = plan_erasure(cast.tenant.id, Selection(**selection))
    order_erasure(plan, by="operator")
    return plan


def erase(cast, **selection):
    plan = order(cast, **selection)
    finish_now(cast.tenant.id)
    return plan


def let_the_worker_look_again(cast):
    PendingErasure.objects.filter(tenant=cast.tenant).update(due_at=timezone.now() - timedelta(seconds=1))
    finish_due_erasures()


def is_gone(session):
    """Only the body of the erasure's own event is left."""
    done = Session.objects.get(pk=session.pk).erasure == "done"
    assert done == (StoredEvent.objects.filter(stream_id=session.pk, body__isnull=False).count() == 1)
    return done
