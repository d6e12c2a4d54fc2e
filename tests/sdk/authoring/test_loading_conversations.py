import re

import pytest
from pydantic import BaseModel, SecretStr

from stateward import (
    COMPLETED,
    PERSON,
    Agent,
    Handoff,
    Policy,
    Proposal,
    Require,
    Verify,
    Workflow,
    WorkflowError,
    tool,
)
from tests.sdk.authoring.test_loading import ORDER, made, route, state
from tests.sdk.workflows import Shop, clerk, review, shop

LOOK = made("look", effect="none")
OTHER = Agent("other", instructions="", then=COMPLETED)
STUCK = Agent("stuck", instructions="")


class Login(BaseModel):
    password: SecretStr


def log_in(password: SecretStr) -> None: ...


def using(**options):
    return shop(clerk(tools=[made(**options)]))


def requiring(condition, target, *more):
    return shop(clerk(requires=[Require(condition, otherwise=target)]), *more)


def verifying(slot, **options):
    return shop(Verify("check", made(**options), proposal=slot, verified=COMPLETED, rejected=COMPLETED))


REFUSALS = {
    "redirects to itself": lambda: requiring("limit > 0", "clerk"),
    "unknown node 'auth'": lambda: requiring("limit > 0", "auth"),
    "limt": lambda: requiring("limt > 0", "stuck", STUCK),
    "'stuck' is a dead end": lambda: shop(clerk(handoffs=["stuck"]), STUCK),
    "'clerk' is a dead end": lambda: shop(clerk(handoffs=[PERSON], then=None)),
    "is a dead end": lambda: shop(clerk(then=None, requires=[Require("True", otherwise="stuck")]), STUCK),
    "'person' has a meaning": lambda: shop(route(name=PERSON)),
    "carries only a reason": lambda: Handoff(PERSON, Login),
    "a model or a dataclass": lambda: shop(clerk(handoffs=[Handoff("other", int)]), OTHER),
    "with no secret": lambda: shop(clerk(handoffs=[Handoff("other", Login)]), OTHER),
    "holds a secret": lambda: Workflow("w", state(login=Proposal[Login]), start="route", nodes=[route()]),
    "asks a model for a secret": lambda: shop(clerk(tools=[tool(effect="none")(log_in)])),
    "only a Proposal is verified": lambda: verifying(Shop.limit),
    "must read(...) that slot": lambda: verifying(Shop.guess, writes=Shop.receipt),
    "only a tool's gate": lambda: shop(review(policy=Policy(confirm=True))),
    "no gate to show it at": lambda: using(preview=LOOK),
    "A preview must be a tool": lambda: using(preview=print),
    'effect="none" and nothing else': lambda: using(gate=Policy(), preview=made("look")),
    "takes 'order', which": lambda: using(gate=Policy(), preview=made("look", ORDER, effect="none")),
    "amont": lambda: using(gate=Policy(unless="preview.amont < 5"), preview=LOOK),
    "preview": lambda: using(deny={"preview.amount > 5": "Dear."}),
    "Write deny=": lambda: using(deny="True"),
    "no option 'previw'": lambda: using(previw=LOOK),
    "memory": lambda: shop(clerk(memory=0)),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_loading_refuses(message):
    with pytest.raises(WorkflowError, match=re.escape(message)):
        REFUSALS[message]()
