from accounts.actions import issue_token
from gateway.asking.actions import ask
from gateway.asking.shapes import Ask
from tests.support.asking import add_policy

API = {
    "api/v1/approvals": "POST",
    "api/v1/approvals/<uuid:approval_id>": "GET",
    "api/v1/approvals/<uuid:approval_id>/claim": "POST",
    "api/v1/approvals/<uuid:approval_id>/outcome": "POST",
}


def ids(cast):
    add_policy(cast)
    token = issue_token(cast.tenant, "Asker", ["ask"])[0]
    return {"approval_id": ask(token, Ask(action="refund", policy="refunds")).state.id}
