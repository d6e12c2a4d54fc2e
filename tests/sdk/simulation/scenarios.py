"""The workflows that the simulation runs. To add one, add a line to SCENARIOS.

Each effect must go through `bank.act(key, **arguments)` and be gated.
"""

from stateward import Budget, Policy
from tests.sdk.workflows import CANCEL, FINISH, TWO_LEGS, Bank, cancellations, errand, refunds, trips

START = {"inputs": {"message": "Hello"}, "facts": {"limit": 100}}
DISTURBANCES = ({"inputs": {"message": "Wait!"}}, {"facts": {"limit": 5}}, {"facts": {"limit": 100}})


class Scenario:
    def __init__(self, build, *, start=START, disturbances=DISTURBANCES, **options):
        self.bank, self.start, self.disturbances = Bank(), start, disturbances
        self.workflow = build(self.bank, **options)


def cancel_twice(request):
    return [CANCEL, CANCEL] if request.turn == 0 else FINISH


def book_twice(request):
    return TWO_LEGS if request.turn == 0 else FINISH


def moving_prices(bank, **options):
    """The price rises with each call that has run."""
    return trips(bank, quote=lambda leg: 10 + len(bank.calls), **options)


SCENARIOS = {
    "refund by quorum": Scenario(refunds, policy=Policy(quorum=2)),
    "refund once, unless small": Scenario(
        refunds, effect="once", policy=Policy(unless="refund.amount < limit")
    ),
    "two calls": Scenario(cancellations, script=cancel_twice),
    "two calls once, signed ending": Scenario(
        cancellations, effect="once", script=cancel_twice, ending=Policy()
    ),
    "gated step": Scenario(errand, gate=Policy()),
    "plan once": Scenario(trips, effect="once", script=book_twice),
    "plan with moving prices": Scenario(moving_prices, script=book_twice),
    "confirmed plan": Scenario(
        moving_prices,
        script=book_twice,
        policy=Policy(plan=True, confirm=True, unless="preview.amount <= 10"),
    ),
    "runaway model": Scenario(
        cancellations,
        policy=Policy(unless="True"),
        script=lambda _: CANCEL,
        budget=Budget(turns=3, tokens=5_000),
    ),
}
