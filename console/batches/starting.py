"""Starts a session for each good row that has none yet. The command and the upload page both come through here."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Context, Decimal
from itertools import islice

from django.utils import timezone

from console.batches.reader import Problem, Reader, Row
from ledger.vault import keyed_digest
from sessions.actions import start_session
from sessions.erasing import started_an_erased_session
from sessions.models import RequestKey, Session
from stateward import RuleViolation, Workflow
from stateward import _limits as limits
from stateward._authoring.workflow import values_to_store
from stateward._codec import Json, dumps, visible
from stateward._engine.commands import Start
from stateward._engine.state import SessionState
from stateward._loop.memory import MemoryStore

PROBLEMS_KEPT = 100
_ROWS_A_QUERY = 200
_NOBODY = "00000000-0000-0000-0000-000000000000"
_EXACT = Context(prec=3 * limits.DECIMAL_DIGITS)


@dataclass
class Tally:
    """Each row is counted once: as `ready` in a dry run, where it would otherwise be `started`."""

    rows: int
    started: int = 0
    ready: int = 0
    skipped: int = 0
    errors: int = 0
    problems: list[Problem] = field(default_factory=list)
    """The first few."""

    @property
    def done(self) -> int:
        return self.started + self.ready + self.skipped + self.errors


class Batch:
    """With no `actor` it is a dry run, which writes nothing."""

    def __init__(self, tenant: object, workflow: Workflow, reader: Reader, *, actor: str | None) -> None:
        self._tenant, self._workflow, self._reader, self._actor = str(tenant), workflow, reader, actor
        self._seen: Counter[str] = Counter()
        self._began, self._new_references = timezone.now(), set[str]()
        self.tally = Tally(reader.count)

    def run(self) -> Iterator[list[Problem]]:
        """Yields after each row, with its problems. Each start is committed by itself."""
        rows = iter(self._reader)
        while chunk := [(row, self._key(row)) for row in islice(rows, _ROWS_A_QUERY)]:
            used = RequestKey.objects.filter(scope=self._tenant, key__in=[key for _, key in chunk])
            earlier = set(used.values_list("key", flat=True))
            for row, key in chunk:
                problems = row.problems
                if key in earlier or started_an_erased_session(str(self._tenant), key):
                    self.tally.skipped += 1
                elif problems or (problems := self._start(row, key)):
                    self.tally.errors += 1
                    self.tally.problems += problems[: PROBLEMS_KEPT - len(self.tally.problems)]
                elif row.reference:
                    self._new_references.add(row.reference)
                yield problems

    def warning(self) -> str:
        """After the run. A row that was edited since it started looks new, and may well be a duplicate."""
        older = Session.objects.filter(
            tenant__id=self._tenant,
            workflow=self._workflow.name,
            started_at__lt=self._began,
            reference__in=self._new_references,
        )
        if not (shared := sorted(set(older.values_list("reference", flat=True)))):
            return ""
        listed = ", ".join(shared[:10]) + f" and {len(shared) - 10:,} more" * (len(shared) > 10)
        return f"These count as new rows, though an earlier session has the same reference: {listed}."

    def _key(self, row: Row) -> str:
        """From what the row says, not from how or where it is written. Equal rows are numbered."""
        if row.problems:
            return ""
        content = [self._workflow.name, _canonical(row.inputs), row.reference, row.subjects]
        digest = keyed_digest(b"batch row\n" + dumps(content))
        self._seen[digest] += 1
        return f"batch:{digest}:{self._seen[digest]}"

    def _start(self, row: Row, key: str) -> list[Problem]:
        try:
            if self._actor is None:
                self._rehearse(row)
                self.tally.ready += 1
                return []
            repeated = start_session(
                self._tenant,
                self._workflow,
                actor=self._actor,
                inputs=row.inputs,
                subjects=row.subjects,
                reference=row.reference,
                key=key,
            ).repeated
        except RuleViolation as violation:
            if violation.code != "key_reused":
                return self._problems(row, violation.reason)
            repeated = True  # by a run beside this one, from a file that writes 5.0 for 5
        self.tally.skipped += repeated
        self.tally.started += not repeated
        return []

    def _rehearse(self, row: Row) -> None:
        store = MemoryStore(SessionState(_NOBODY, self._workflow._manifest), timezone.now)
        store.submit(
            Start(
                tenant=self._tenant,
                actor=f"token:{_NOBODY}",
                inputs=values_to_store(self._workflow, row.inputs, store.vault),
                subjects=tuple(row.subjects),
                reference=row.reference,
            )
        )

    def _problems(self, row: Row, reason: str) -> list[Problem]:
        """The workflow's types name a field as slot.field. The reader knows its column."""
        slots = "|".join(map(re.escape, row.inputs))
        problems = []
        for part in re.split(rf"; (?=(?:{slots})[.:])", reason):
            place, _, message = part.partition(": ")
            column = self._reader.column_for(tuple(place.split("."))) if message else ""
            words = visible(message if column else part).removeprefix("Value error, ").rstrip(".")
            problems.append(Problem(row.number, column, re.sub("^Input should", "It should", words) + "."))
        return problems


def _canonical(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _canonical(value[key]) for key in sorted(value) if value[key] is not None}
    if isinstance(value, list):
        return list(map(_canonical, value))
    if isinstance(value, int | Decimal) and not isinstance(value, bool):
        return Decimal(value).normalize(_EXACT) if value else 0
    return value
