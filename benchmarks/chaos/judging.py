"""The last step of a run: read the ledger, name each breach, and give the figures."""

import sys
from collections import Counter
from collections.abc import Sequence

from benchmarks.chaos.journal import Order
from benchmarks.chaos.people import Json
from benchmarks.chaos.trial import Trial
from benchmarks.chaos.verdict import BREACHES, breaches, read_records, tally

_SHOWN_OF_EACH_KIND = 5


def judge(trial: Trial, orders: Sequence[Order]) -> Json:
    trial.call_off()
    journal = trial.journal
    records = read_records(trial.backend)
    found: Counter[str] = Counter()
    for order in orders:
        for breach in breaches(order, records.get(order.number, []), journal):
            found[breach.kind] += 1
            journal.note("breach", order=order.number, **breach._asdict())
            if found[breach.kind] <= _SHOWN_OF_EACH_KIND:
                print(f"{breach.kind}: order {order.number}: {breach.detail}.", file=sys.stderr)
    calls = [call for each in journal.calls.values() for call in each]
    return {
        "sessions": len(orders),
        "faults": journal.counts["fault"],
        **{kind: found[kind] for kind in BREACHES},
        "verified": trial.export_verifies(),
        "acknowledgements": journal.counts["ack"],
        "effects": sum(call.took_effect for call in calls),
        "retries_under_the_same_key": sum(call.service == "pay" and not call.took_effect for call in calls),
        **tally(records),
        "faults_by_kind": _counted(journal.counts, "fault "),
        "error_answers": _counted(journal.counts, "status "),
        "unanswered": journal.counts["no answer"],
        "unprovoked_exits": journal.counts["exit"],
    }


def passed(result: Json) -> bool:
    return bool(result["verified"]) and not any(result[kind] for kind in BREACHES)


def _counted(counts: Counter[str], prefix: str) -> dict[str, int]:
    return {name.removeprefix(prefix): counts[name] for name in sorted(counts) if name.startswith(prefix)}
