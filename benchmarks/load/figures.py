"""Sets what the pages saw beside the times of the commits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from math import ceil, inf
from typing import TYPE_CHECKING

from benchmarks.chaos.people import Json
from benchmarks.load.pages import BOARD, INBOX, SessionPage
from benchmarks.load.plan import Plan
from benchmarks.load.run import Observed
from benchmarks.load.workflows import CALL_SECONDS, STEPS_IN_A_TURN
from stateward._engine.kinds import Kind

if TYPE_CHECKING:
    from benchmarks.load.scene import Commit

STEP_TARGET_MS, PAGE_TARGET_MS = 350, 250
_ENDS_OF_STEPS = (Kind.MODEL_REPLIED, Kind.TOOL_RETURNED)


def percentile_ms(seconds: Sequence[float], share: float) -> float:
    return round(sorted(seconds)[ceil(len(seconds) * share) - 1] * 1000, 1) if seconds else 0.0


def lateness_of_steps(due: Sequence[float], commits: Sequence["Commit"], began: float) -> Iterator[float]:
    """Step n of a turn is due n calls after its message, so it is also charged with all delay before it."""
    inputs = [index for index, each in enumerate(commits) if each.kind == Kind.INPUT_RECEIVED]
    for sent, start in zip(reversed(due), reversed(inputs), strict=False):
        ends = [each.at for each in commits[start:] if each.kind in _ENDS_OF_STEPS][:STEPS_IN_A_TURN]
        if sent >= began:
            yield from (at - (sent + number * CALL_SECONDS) for number, at in enumerate(ends, 1))


def _longest_wait_ms(arrivals: Iterable[Sequence[float]], began: float, ended: float) -> float:
    """Between two refreshes of one page."""
    during = ([began, *(at for at in times if began < at < ended), ended] for times in arrivals)
    return percentile_ms([later - earlier for times in during for earlier, later in pairwise(times)], 1)


def _delays_of_state(page: SessionPage, commits: Iterable["Commit"]) -> Iterator[float]:
    for commit in commits:
        yield next((at for seq, at in page.states if seq >= commit.seq), inf) - commit.at


def figures(plan: Plan, seen: Observed, commits: Mapping[str, Sequence["Commit"]]) -> Json:
    steps = [
        late for name, due in seen.due.items() for late in lateness_of_steps(due, commits[name], seen.began)
    ]
    expected = STEPS_IN_A_TURN * sum(sent >= seen.began for due in seen.due.values() for sent in due)
    delays, beside_stalled, missed, out_of_place = [], [], 0, 0
    states: list[float] = []
    for page in seen.timelines:
        wanted, arrived = commits[page.session][page.first_shown :], dict(page.rows)
        missed += sum(each.seq not in arrived for each in wanted)
        out_of_place += [seq for seq, _ in page.rows] != sorted(arrived)
        found = [
            arrived[each.seq] - each.at for each in wanted if each.seq in arrived and each.at >= seen.began
        ]
        delays += found
        states += _delays_of_state(page, (each for each in wanted if each.at >= seen.began))
        beside_stalled += found if page.session == seen.stalled_session else []
    ended = seen.began + plan.seconds
    boards = [page.boards for page in seen.lists if page.listing == BOARD]
    inboxes = [
        sorted([*page.boards, *(at for _, at in page.list.fetches)])
        for page in seen.lists
        if page.listing == INBOX
    ]
    return {
        "pages": plan.pages,
        "sockets": sum(len(page.sockets) for page in (*seen.timelines, *seen.lists)) + 1,
        "steps_a_second": plan.steps_a_second,
        "steps": len(steps),
        "steps_missed": expected - len(steps),
        "added_p50_ms": percentile_ms(steps, 0.5),
        "added_p99_ms": percentile_ms(steps, 0.99),
        "events_on_pages": len(delays),
        "events_missed": missed,
        "pages_out_of_order": out_of_place,
        "on_page_p50_ms": percentile_ms(delays, 0.5),
        "on_page_p95_ms": percentile_ms(delays, 0.95),
        "on_page_p99_ms": percentile_ms(delays, 0.99),
        "timeline_fetches": sum(
            at >= seen.began for page in seen.timelines for at, _ in page.timeline.fetches
        ),
        "states_missed": states.count(inf),
        "state_on_page_p95_ms": percentile_ms([delay for delay in states if delay < inf], 0.95),
        "board_longest_wait_ms": _longest_wait_ms(boards, seen.began, ended),
        "inbox_longest_wait_ms": _longest_wait_ms(inboxes, seen.began, ended),
        "beside_stalled_p95_ms": percentile_ms(beside_stalled, 0.95),
        "stalled_kilobytes_held": round(seen.stalled_bytes / 1024),
        "stalled_kilobytes_offered": round(seen.timelines[-1].pushed_bytes / 1024),
        "web_megabytes_before": seen.web_megabytes[0],
        "web_megabytes_after": seen.web_megabytes[1],
        **{f"{name}_cores": share for name, share in seen.cores.items()},
    }


def is_whole(result: Json) -> bool:
    return not any(
        result[key] for key in ("steps_missed", "events_missed", "states_missed", "pages_out_of_order")
    )


def table(result: Json) -> str:
    def against(key: str, target: int) -> str:
        return f"{result[key]:,.0f} ms (target {target}: {'met' if result[key] < target else 'MISSED'})"

    lines = {
        "load": "{pages} pages, {sockets} sockets, {steps_a_second} steps a second".format_map(result),
        "added to a step, 99%": against("added_p99_ms", STEP_TARGET_MS),
        "commit to timeline, 95%": against("on_page_p95_ms", PAGE_TARGET_MS),
        "  beside a stalled socket": "{beside_stalled_p95_ms:,.0f} ms".format_map(result),
        "commit to state pane, 95%": "{state_on_page_p95_ms:,.0f} ms".format_map(result),
        "longest between two boards": "{board_longest_wait_ms:,.0f} ms".format_map(result),
        "longest between two inboxes": "{inbox_longest_wait_ms:,.0f} ms".format_map(result),
        "missed": "{steps_missed} of {steps:,} steps, {events_missed} of {events_on_pages:,} rows".format_map(
            result
        ),
        "held for the stalled socket": "{stalled_kilobytes_held} of {stalled_kilobytes_offered} kB".format_map(
            result
        ),
    }
    return "\n".join(f"{name:<32}{words}" for name, words in lines.items())
