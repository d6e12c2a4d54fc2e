"""What must stay level under steady load, and whether it did."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchmarks.chaos.stack import Stack

Sample = dict[str, float]

_MEGABYTE = 2**20
_DATABASE = """
SELECT (SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'),
    (SELECT count(*) FROM agent_sessions_work), pg_total_relation_size('agent_sessions_work')
"""
_TOLERANCE = 0.05
# By unit, the rise that is noise whatever the level.
_NOISE = {
    "megabytes": 2,
    "kilobytes": 128,
    "connections": 4,
    "rows": 10,
    "keys": 10,
    "files": 8,
    "threads": 4,
}


def read_gauges(stack: Stack) -> Sample:
    with stack.postgres.connect() as database:
        [(connections, rows, size)] = database.execute(_DATABASE).fetchall()
    with stack.redis.client() as redis:
        sample: Sample = {
            "postgres connections": connections,
            "redis connections": len(redis.client_list()) - 1,
            "redis keys": redis.dbsize(),
            "work rows": rows,
            "work kilobytes": size / 1024,
        }
    for part in (*stack.workers, *stack.webs, stack.redis):
        kilobytes = subprocess.check_output(["ps", "-o", "rss=", "-p", str(part.pid)])
        sample[f"{part.name} megabytes"] = round(int(kilobytes) / 1024, 1)
        if (process := Path(f"/proc/{part.pid}")).is_dir():
            sample[f"{part.name} files"] = len(list((process / "fd").iterdir()))
            sample[f"{part.name} threads"] = len(list((process / "task").iterdir()))
    # Not the resident size, which counts the shared buffers anew for each backend as they fill.
    if Path("/proc/self/status").exists():
        sample["postgres megabytes"] = round(sum(map(_private_bytes, stack.postgres.family())) / _MEGABYTE, 1)
    return sample


def _private_bytes(pid: int) -> int:
    try:
        lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    except OSError:
        return 0
    return sum(int(line.split()[1]) * 1024 for line in lines if line.startswith("RssAnon:"))


def quarters(samples: Sequence[Sample]) -> dict[str, list[float]]:
    """Each gauge's median in each quarter of the run."""
    parts = [samples[len(samples) * index // 4 : len(samples) * (index + 1) // 4] for index in range(4)]
    return {name: [round(median(each[name] for each in part), 1) for part in parts] for name in samples[0]}


def rising(gauges: dict[str, list[float]]) -> list[str]:
    """The gauges that ended above their second quarter. The first is for pools and caches to fill."""
    return [
        name
        for name, (_, warm, _, last) in gauges.items()
        if last - warm > max(warm * _TOLERANCE, _NOISE[name.split()[-1]])
    ]
