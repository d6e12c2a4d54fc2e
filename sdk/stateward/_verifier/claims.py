"""Forks and rollbacks: each must carry what its source really held at that step."""

from collections.abc import Iterator
from typing import BinaryIO

from stateward._engine.past import check_claim
from stateward._errors import RuleViolation
from stateward._record.events import Event, unseal
from stateward._verifier.lines import Lines
from stateward._verifier.report import Report
from stateward._verifier.scratch import Scratch


def check_claims(source: BinaryIO, lines: Lines, scratch: Scratch, report: Report) -> None:
    """Reads parts of the file again, once all of it has been checked."""
    for claim in scratch.claims():
        lines.place, lines.number = f"Session {claim.session}, event {claim.seq}", claim.line
        if (origin := scratch.find_session(claim.source)) is None:
            raise RuleViolation("tampered", f"It was forked from {claim.source}, which is not in the export.")
        if origin.erased:
            report.forks_of_erased += 1
            continue
        event = next(_events(source, claim.offset, 1))
        check_claim(event, _events(source, origin.offset, origin.events), scratch.manifest)
        report.returns += 1


def _events(source: BinaryIO, offset: int, count: int) -> Iterator[Event]:
    source.seek(offset)
    lines = Lines(source)
    for _ in range(count):
        while lines.coming == "manifest":
            lines.take("manifest")
        yield unseal(lines.take_event())
