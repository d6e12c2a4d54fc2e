"""Times the console's pages in two installations, one with ten times the other's sessions, events and gates."""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.scale import site

SIZES = ("small", "large")


def compare(sites: list[ProcessPoolExecutor], name: str, rounds: int) -> dict[str, float]:
    """The two take turns, so that a busy moment on the machine slows both."""
    queries = [each.submit(site.check, name).result() for each in sites]
    times = [[each.submit(site.seconds_for, name).result() for each in sites] for _ in range(rounds)]
    small, large = (1000 * median(each) for each in zip(*times, strict=True))
    ratio = large / small
    print(f"{name:<38}{small:>9.1f}{large:>9.1f}{ratio:>7.2f}{queries[0]:>7} and {queries[1]}", flush=True)
    figures = {"small_ms": small, "large_ms": large, "ratio": ratio}
    counts = {"queries": queries[1], "small_queries": queries[0]}
    return {key: round(value, 2) for key, value in figures.items()} | counts


def measure(folder: Path, sessions: int, rounds: int) -> dict[str, Any]:
    with ExitStack() as stack:
        sites = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in SIZES]
        opening = []
        for each, count in zip(sites, (sessions // 10, sessions), strict=True):
            opening.append(each.submit(site.enter, folder / str(count), count))
            stack.callback(lambda process: process.submit(site.leave).result(), each)
        held = dict(zip(SIZES, (each.result() for each in opening), strict=True))
        for size, counts in held.items():
            print(f"{size}: " + ", ".join(f"{count:,} {name}" for name, count in counts.items()))
        print(f"{'':<38}{'small ms':>9}{'large ms':>9}{'ratio':>7}{'queries':>13}")
        pages, idle = (
            {name: compare(sites, name, rounds) for name in names}
            for names in sites[0].submit(site.names).result()
        )
    worst = max(pages, key=lambda name: pages[name]["ratio"])
    return {
        "pages_10x": pages[worst]["ratio"],
        "worst_page": worst,
        "idle_10x": max(each["ratio"] for each in idle.values()),
        **held,
        "pages": pages,
        "idle": idle,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument(
        "--small", action="store_true", help="a trial on 2,000 sessions, too few for true ratios"
    )
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep the data there, for today's next run"
    )
    options = parser.parse_args()
    sessions, rounds = (2_000, 3) if options.small else (100_000, 7)
    with TemporaryDirectory(prefix="stateward-bench-") as folder:
        print(json.dumps(measure((options.keep or Path(folder)).resolve(), sessions, rounds)))


if __name__ == "__main__":
    main()
