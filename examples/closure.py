"""Closing an account. No model is involved, and the session ends only when a person signs its ending."""

from decimal import Decimal

from pydantic import BaseModel

from stateward import COMPLETED, REJECTED, Fact, Input, Policy, Route, State, Step, Workflow, read, tool


class Balance(BaseModel):
    account: str
    owed: Decimal


class Closure(State):
    account: Input[str]
    balance: Fact[Balance]


# Fictional accounts.
DEBTS = {"ACC-2002": Decimal("72.40")}


@tool(writes=Closure.balance, effect="none")
def check_balance(account: str = read(Closure.account)) -> Balance:
    """Find what the account still owes."""
    return Balance(account=account, owed=DEBTS.get(account, Decimal("0.00")))


closure = Workflow(
    "closure",
    Closure,
    start="check",
    ending=Policy(role="supervisor"),
    nodes=[
        Step("check", check_balance, then="settled"),
        Route("settled", when={"balance.owed == 0": COMPLETED}, otherwise=REJECTED),
    ],
)
