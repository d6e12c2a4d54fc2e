"""The overview's numbers, each with a link to its rows. Every function here makes a fixed number of queries."""

from collections import Counter
from datetime import date, timedelta
from typing import Any, NamedTuple

from django.db.models import Aggregate, Count, DurationField, F, Max, QuerySet, Sum
from django.db.models.functions import TruncDate

from agents.breakers import queue_of
from agents.models import Breaker
from approvals.models import Gate
from console.overview.scope import OUTCOMES, SPANS, VERDICTS, Scope
from sessions.models import Work

_OUTCOME_OF = {status.value: outcome for outcome, statuses in OUTCOMES.items() for status in statuses}


class Figure(NamedTuple):
    key: str
    label: str
    number: int
    link: str
    whole: int = 0

    @property
    def percent(self) -> float:
        return 100 * self.number / self.whole if self.whole else 0


class Day(NamedTuple):
    date: date
    total: int
    link: str
    outcomes: list[Figure]


class Outcomes(NamedTuple):
    total: int
    totals: list[Figure]
    days: list[Day]


class Waits(NamedTuple):
    total: int
    median: timedelta | None
    ninetieth: timedelta | None
    longest: timedelta | None
    spans: list[Figure]


class _Percentile(Aggregate):
    template = "percentile_cont(%(fraction)s) WITHIN GROUP (ORDER BY %(expressions)s)"
    output_field = DurationField()


def outcomes(scope: Scope) -> Outcomes:
    counts: Counter[tuple[date, str]] = Counter()
    grouped = scope.sessions().values_list(TruncDate("started_at"), "status").annotate(Count("pk"))
    for day, status, number in grouped:
        counts[day, _OUTCOME_OF[status]] += number

    def figures(dates: list[date], **filters: date) -> list[Figure]:
        return [
            Figure(
                outcome,
                outcome.capitalize(),
                sum(counts[day, outcome] for day in dates),
                scope.link("overview-sessions", outcome=outcome, **filters),
            )
            for outcome in OUTCOMES
        ]

    days = [
        Day(
            day,
            sum(counts[day, outcome] for outcome in OUTCOMES),
            scope.link("overview-sessions", day=day),
            figures([day], day=day),
        )
        for day in scope.dates
    ]
    return Outcomes(sum(day.total for day in days), figures(scope.dates), days)


def waits(scope: Scope, gates: QuerySet[Gate], route: str) -> Waits:
    found = gates.aggregate(
        total=Count("pk"),
        median=_Percentile("waited", fraction=0.5),
        ninetieth=_Percentile("waited", fraction=0.9),
        longest=Max("waited"),
        **{f"in_{key}": Count("pk", filter=span.holds) for key, span in SPANS.items()},
    )
    spans = [
        Figure(key, span.label, found[f"in_{key}"], scope.link(route, waited=key), found["total"])
        for key, span in SPANS.items()
    ]
    return Waits(found["total"], found["median"], found["ninetieth"], found["longest"], spans)


def verdicts(scope: Scope) -> dict[str, Figure]:
    counts = dict(scope.verdicts().values_list("verdict").annotate(Count("seq")))
    whole = sum(counts.values())
    return {
        key: Figure(key, label, counts.get(key, 0), scope.link("overview-verdicts", verdict=key), whole)
        for key, label in VERDICTS.items()
    }


def usage(scope: Scope) -> list[dict[str, Any]]:
    rows = (
        scope.sessions()
        .values("workflow")
        .annotate(
            sessions=Count("pk"),
            tokens=Sum("stream__usage__tokens", default=0),
            money=Sum("stream__usage__money", default=0),
        )
        .order_by("-tokens", "workflow")
    )
    most = max((row["tokens"] for row in rows), default=0) or 1
    return [
        {
            **row,
            "percent": 100 * row["tokens"] / most,
            "link": scope.link("overview-sessions", workflow=row["workflow"]),
        }
        for row in rows
    ]


def breakers(scope: Scope) -> list[dict[str, Any]]:
    queued = Work.objects.exclude(waits_for="").filter(waits_for__startswith=queue_of(scope.tenant.id, ""))
    waiting = dict(queued.values_list("waits_for").annotate(Count("stream", distinct=True)))
    known = Breaker.objects.filter(tenant=scope.tenant).order_by(F("opened_at").asc(nulls_last=True), "name")
    return [
        {
            "breaker": breaker,
            "waiting": waiting.get(queue_of(scope.tenant.id, breaker.name), 0),
            "link": scope.link("overview-sessions", breaker=breaker.name),
        }
        for breaker in known
    ]
