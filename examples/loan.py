"""A loan: intake, a compliance score, and a signed Decision before the bank is ever called.

The scorecard is an illustration, not a way to judge credit.
"""

from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel, Field

from examples.folders import example_path
from stateward import (
    COMPLETED,
    REJECTED,
    Decision,
    EffectKey,
    Fact,
    Gate,
    Input,
    Policy,
    Route,
    State,
    Step,
    Tier,
    Workflow,
    read,
    rules,
    tool,
)


class Application(BaseModel):
    application_id: str
    amount_dm: Decimal = Field(gt=0)
    duration_months: int = Field(gt=0)
    purpose: str
    checking_status: str
    credit_history: str
    savings: str
    employed_years: str


class Terms(BaseModel):
    application_id: str
    amount_dm: Decimal
    duration_months: int


class Loan(State):
    application: Input[Application]
    withheld: Input[dict[str, str]]  # protected attributes and the known outcome: no node reads this
    terms: Fact[Terms]
    score: Fact[Decimal] = rules(max_age=timedelta(hours=1))
    approved: Decision[Terms]
    account: Fact[str]


PENALTIES = {
    "checking_status": {"below_0": 15, "0_to_200": 8},
    "credit_history": {"critical": 6, "past_delay": 6},
    "savings": {"below_100": 4},
    "employed_years": {"unemployed": 10, "below_1": 5},
}


def _send(system: str, key: EffectKey, line: str) -> None:
    """Stands in for a call to another system, which would take `key` as its idempotency key."""
    with example_path(f"loan-{system}.log").open("a") as log:
        log.write(f"{key} {line!r}\n")


@tool(writes=Loan.terms, effect="none")
def take_in(application: Application = read(Loan.application)) -> Terms:
    return Terms.model_validate(application, from_attributes=True)


@tool(writes=Loan.score, effect="none")
def score_compliance(application: Application = read(Loan.application)) -> Decimal:
    points = sum(table.get(getattr(application, field), 0) for field, table in PENALTIES.items())
    points += 8 * (application.amount_dm > 5_000) + 6 * (application.duration_months > 36)
    return Decimal(100 - points).scaleb(-2)


@tool(writes=Loan.account, effect="once", locks=["loan:{terms.application_id}"])
def open_loan(key: EffectKey, terms: Terms = read(Loan.approved)) -> str:
    """Open the loan in the core banking system, and pay it out."""
    _send("bank", key, terms.application_id)
    return f"LOAN-{key[:8].upper()}"


@tool(effect="idempotent")
def record_refusal(key: EffectKey, terms: Terms = read(Loan.terms)) -> None:
    _send("audit", key, terms.application_id)


@tool(effect="idempotent")
def notify_client(key: EffectKey, terms: Terms = read(Loan.terms)) -> None:
    _send("notices", key, terms.application_id)


def _gate(name: str, policy: Policy) -> Gate[Terms]:
    return Gate(
        name,
        proposal=Loan.terms,
        writes=Loan.approved,
        evidence=[Loan.score, Loan.application],
        policy=policy,
        approved="bank",
        rejected="audit",
    )


reviews = Policy(
    role="supervisor",
    amount="terms.amount_dm",
    currency="DEM",
    tiers=[Tier(over=10_000, role="supervisor", quorum=2)],
    batch=True,
    remind_after=timedelta(days=1),
    expires=timedelta(days=3),
)

loan = Workflow(
    "loan",
    Loan,
    start="intake",
    nodes=[
        Step("intake", take_in, then="compliance"),
        Step("compliance", score_compliance, then="router"),
        Route("router", when={"score < 0.90": "review"}, otherwise="fast_track"),
        _gate("review", reviews),
        _gate("fast_track", Policy(role="supervisor", unless="score >= 0.90")),
        Step("bank", open_loan, then=COMPLETED),
        Step("audit", record_refusal, then="notice"),
        Step("notice", notify_client, then=REJECTED),
    ],
)
