"""How long a write and a whole session take while Redis or PostgreSQL is away. Prints JSON."""

import json
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx2

from benchmarks.chaos.stack import Stack
from stateward import COMPLETED, Input, State, Step, Workflow, tool

SESSIONS = 20
POSTGRES_AWAY_SECONDS = 30


class Empty(State):
    note: Input[str]


@tool(effect="once")
def ping() -> None:
    """Does nothing."""


one_step = Workflow("one_step", Empty, start="ping", nodes=[Step("ping", ping, then=COMPLETED)])


def _start(api: httpx2.Client) -> httpx2.Response:
    return api.post("sessions", json={"workflow": "one_step", "inputs": {}})


def _time_a_session(api: httpx2.Client) -> tuple[float, float]:
    """Seconds until it is accepted, and until it has ended."""
    began = time.monotonic()
    while (response := _start(api)).status_code == 503:
        pass
    accepted = time.monotonic() - began
    while api.get(f"sessions/{response.json()['id']}").json()["status"] != "completed":
        time.sleep(0.01)
    return accepted, time.monotonic() - began


def _milliseconds(api: httpx2.Client, sessions: int = SESSIONS) -> dict[str, int]:
    writes, wholes = zip(*(_time_a_session(api) for _ in range(sessions)), strict=True)
    seconds = {"write": median(writes), "slowest_write": max(writes), "session": median(wholes)}
    return {name: round(value * 1000) for name, value in seconds.items()}


def measure(stack: Stack, api: httpx2.Client) -> dict[str, object]:
    _milliseconds(api)  # warms both processes
    figures: dict[str, object] = {"normal": _milliseconds(api)}
    stack.redis.freeze()
    figures["redis_frozen"] = _milliseconds(api)
    stack.redis.kill()
    figures["redis_killed"] = _milliseconds(api)
    stack.redis.start()
    stack.postgres.kill()
    began = time.monotonic()
    figures["postgres_killed"] = {
        "status": _start(api).status_code,
        "write": round((time.monotonic() - began) * 1000),
    }
    time.sleep(POSTGRES_AWAY_SECONDS)
    stack.postgres.start()
    return figures | {"postgres_back": _milliseconds(api, 1)}


def main() -> None:
    env = {"STATEWARD_WORKFLOWS": "benchmarks.outages"}
    with TemporaryDirectory() as folder, Stack(Path(folder), workers=1, webs=1, env=env) as stack:
        headers = {"Authorization": f"Bearer {stack.output('token')}"}
        url = f"{stack.webs[0].url}/api/v1/"
        with httpx2.Client(base_url=url, headers=headers, timeout=60, trust_env=False) as api:
            print(json.dumps(measure(stack, api)))


if __name__ == "__main__":
    main()
