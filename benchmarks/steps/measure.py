"""Times run from the start request to the last commit, on the real Celery worker."""

import time
from statistics import median

import psycopg
from django.conf import settings

from accounts.actions import internal_token
from accounts.setup import FIRST_TENANT, chosen_tenant
from benchmarks.steps.workflows import CHAINS, random_value
from console.processes import Children
from sessions.actions import start_session
from sessions.states import load_state

# Enough sessions of each length that whole pages of 8 kB do not blur the sizes.
_STEPS_IN_A_ROUND = 1000
_POLL_SECONDS = 0.002
_SIZE = """
SELECT sum(pg_total_relation_size(oid)) FROM pg_class
WHERE relkind = 'r' AND relname SIMILAR TO '(ledger|agent_sessions|approvals)_%'
"""


class Bench:
    def __init__(self, database: psycopg.Connection) -> None:
        self.database = database
        self.tenant = chosen_tenant(FIRST_TENANT)
        self.actor = internal_token(self.tenant, "Benchmark").actor
        database.execute("CREATE TABLE floor (run int, seq int, value text, PRIMARY KEY (run, seq))")

    def scalar(self, query: str, *parameters: object) -> int:
        return int(next(self.database.execute(query.encode(), parameters or None))[0])

    def floor_ms(self, run: int) -> float:
        began = time.perf_counter()
        for seq in range(_STEPS_IN_A_ROUND):
            self.database.execute(
                "INSERT INTO floor VALUES (%s, %s, %s)", [run, seq, random_value()], prepare=True
            )
        return (time.perf_counter() - began) * 1000 / _STEPS_IN_A_ROUND

    def step_ms(self, length: int) -> float:
        began = time.perf_counter()
        session = start_session(self.tenant.id, CHAINS[length], actor=self.actor).state.id
        while self.scalar("SELECT seq FROM ledger_stream WHERE id = %s", session) < length + 2:
            time.sleep(_POLL_SECONDS)
        elapsed = time.perf_counter() - began
        state = load_state(session)
        if state.status != "completed" or len(set(state.value("values"))) != length:
            raise RuntimeError(f"The session of {length} steps gave a wrong result.")
        return elapsed * 1000 / length


def measure(rounds: int) -> dict[str, dict[str, float]]:
    with Children() as children, psycopg.connect(settings.DATABASE_URL, autocommit=True) as database:
        children.start("worker")
        children.wait_for_worker()
        bench = Bench(database)
        for length in CHAINS:
            bench.step_ms(length)  # stores the manifest and fills the worker's caches
        floors: list[float] = []
        times: dict[int, list[float]] = {length: [] for length in CHAINS}
        sizes = dict.fromkeys(CHAINS, 0)
        for run in range(rounds):
            floors.append(bench.floor_ms(run))
            for length in CHAINS:
                before = bench.scalar(_SIZE)
                times[length] += [bench.step_ms(length) for _ in range(_STEPS_IN_A_ROUND // length)]
                sizes[length] += bench.scalar(_SIZE) - before
        floor_bytes = bench.scalar("SELECT pg_total_relation_size('floor')") / (rounds * _STEPS_IN_A_ROUND)
    results = {"floor": {"ms": median(floors), "bytes": floor_bytes}}
    for length, found in times.items():
        results[str(length)] = {"ms": median(found), "bytes": sizes[length] / (len(found) * length)}
    return results
