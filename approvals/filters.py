"""Which gates the inbox lists, and in what order. All of it comes from the URL."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.db.models import F, Q, QuerySet

from accounts.api import query_choice
from accounts.models import Member
from approvals.models import Gate, GateStatus
from sessions.models import Subject
from stateward import _limits as limits
from stateward._errors import BadValue

VIEWS = ["open", "mine", "unassigned", "done"]
_MOST_TERMS = 8


@dataclass(frozen=True)
class Filters:
    show: str = "open"
    q: str = ""
    workflow: str = ""
    signer: str = ""
    sort: str = "due"

    @property
    def only_signable(self) -> bool:
        return bool(self.signer) and self.show != "done"

    @property
    def narrows(self) -> bool:
        return bool(self.q or self.workflow or self.only_signable)

    @property
    def query(self) -> str:
        """For a link that keeps the same list."""
        changed = {name: value for name, value in asdict(self).items() if value != getattr(Filters, name)}
        return f"?{urlencode(changed)}" if changed else ""

    def apply(self, gates: QuerySet[Gate], member: Member) -> QuerySet[Gate]:
        gates = gates.filter(self._view(member), *map(_matches, self.q.split()[:_MOST_TERMS]))
        if self.workflow:
            gates = gates.filter(stream__session__workflow=self.workflow)
        by_time = "-closed_at" if self.show == "done" else "expires_at"
        by_amount = [F("amount").desc(nulls_last=True)] if self.sort == "amount" else []
        return gates.order_by(*by_amount, by_time, "pk")

    def _view(self, member: Member) -> Q:
        if self.show == "done":
            return Q(closed_at__isnull=False)
        claimed = {"mine": Q(claim__holder=member.actor), "unassigned": Q(claim=None) | Q(claim__holder="")}
        return Q(status=GateStatus.OPEN) & claimed.get(self.show, Q())


def _matches(term: str) -> Q:
    found = Q(words__icontains=term) | Q(stream__session__reference__icontains=term)
    found |= Q(stream__in=Subject.objects.filter(subject=term).values("stream"))
    with suppress(ValueError):
        found |= Q(id=UUID(term)) | Q(stream=UUID(term))
    return found


def _text(query: Mapping[str, Any], name: str) -> str:
    text = " ".join(query.get(name, "").split())
    if len(text) > limits.LABEL_CHARACTERS or "\0" in text:
        raise BadValue(f"`{name}` must be plain text of {limits.LABEL_CHARACTERS} characters at most.")
    return text


def read_filters(query: Mapping[str, Any]) -> Filters:
    return Filters(
        show=query_choice(query, "show", VIEWS) or "open",
        q=_text(query, "q"),
        workflow=_text(query, "workflow"),
        signer=query_choice(query, "signer", ["me"]) or "",
        sort=query_choice(query, "sort", ["due", "amount"]) or "due",
    )
