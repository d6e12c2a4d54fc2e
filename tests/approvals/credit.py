"""A workflow with an amount, a tier and batches. It imports no app, so a separate server can load it."""

from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel

from stateward import COMPLETED, Agent, Fact, Input, Policy, State, Tier, Workflow, tool
from stateward.testing import ScriptedModel, call


class Credit(State):
    message: Input[str]
    account: Fact[str]
    granted: Fact[str]


class Terms(BaseModel):
    urgent: bool = False
    tags: list[str] = []
    note: str | None = None


def _script(request):
    seen = repr(request)
    if "Granted" in seen:
        return call("finish")
    if "rejected this" in seen or "sent this back" in seen:
        return "A colleague will be in touch."
    amount = Decimal(seen.partition("Credit of ")[2].partition(" please")[0])
    return call("grant", amount=amount, terms={"urgent": False, "tags": ["goodwill"]})


def credit_under(name, **rules):
    policy = Policy(amount="args.amount", currency="EUR", **rules)

    @tool(writes=Credit.granted, effect="idempotent", gate=policy, evidence=[Credit.account])
    def grant(amount: Decimal, terms: Terms) -> str:
        """Credit the customer's account."""
        return f"Granted {amount}, urgent: {terms.urgent}"

    desk = Agent("desk", instructions="Help.", reads=[Credit.message], tools=[grant], then=COMPLETED)
    return Workflow(name, Credit, start="desk", model=ScriptedModel({"desk": _script}), nodes=[desk])


def asking(amount):
    return f"Credit of {amount} please"


credit = credit_under("credit", batch=True, tiers=[Tier(over=1000, role="director")])
paired = credit_under("paired", quorum=2)
brief = credit_under("brief", expires=timedelta(seconds=8))
