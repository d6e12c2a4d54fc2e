"""Reading the latest events of many streams in one query."""

from collections import defaultdict
from collections.abc import Mapping

from ledger.prepared import run
from stateward._record.events import Stored

# OFFSET and LIMIT keep each join a lookup by key, whatever the planner guesses about the ranges.
_STRETCHES = """
SELECT wanted.stream::text, header.data, body.salt, body.data
FROM unnest(%(streams)s::uuid[], %(afters)s::int[], %(untils)s::int[]) wanted (stream, after, until)
CROSS JOIN LATERAL (
    SELECT seq, data FROM ledger_eventheader
    WHERE stream_id = wanted.stream AND seq > wanted.after AND seq <= wanted.until OFFSET 0
) header
LEFT JOIN LATERAL (
    SELECT salt, data FROM ledger_eventbody WHERE stream_id = wanted.stream AND seq = header.seq LIMIT 1
) body ON true
ORDER BY header.seq
"""


def stored_stretches(wanted: Mapping[str, tuple[int, int]]) -> dict[str, list[Stored]]:
    """For each stream, its events after the first number and up to the second."""
    found: dict[str, list[Stored]] = defaultdict(list)
    if wanted:
        afters, untils = map(list, zip(*wanted.values(), strict=True))
        for stream, *stored in run(_STRETCHES, streams=list(wanted), afters=afters, untils=untils):
            found[stream].append(Stored._make(stored))
    return found
