import httpx
import pytest

from benchmarks.chaos.stack import Stack
from tests.support.processes import eventually

ENVIRONMENT = {
    "STATEWARD_WORKFLOWS": "tests.operations.workflows",
    "STATEWARD_LEASE_SECONDS": "2",
    "STATEWARD_WORKER_THREADS": "4",
    "STATEWARD_TENANT_THREADS": "4",
}


class Caller:
    """A backend that uses the API. Its sessions' tools note their calls in `folder`."""

    def __init__(self, client, folder):
        self.client, self.folder = client, folder

    def post(self, workflow, name="quick"):
        inputs = {"folder": str(self.folder), "first": name}
        return self.client.post("/api/v1/sessions", json={"workflow": workflow, "inputs": inputs})

    def start(self, workflow, name="quick"):
        return self.post(workflow, name).raise_for_status().json()["id"]

    def get(self, session):
        return self.client.get(f"/api/v1/sessions/{session}").raise_for_status().json()

    def reaches(self, session, status, seconds=60):
        return eventually(lambda: (found := self.get(session))["status"] == status and found, seconds)

    def release_held_calls(self):
        (self.folder / "go").touch()


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("stack"), workers=1, webs=1, env=ENVIRONMENT) as stack:
        yield stack, stack.output("token")


@pytest.fixture
def stack(deployment):
    """One worker and one web server on an outside PostgreSQL and Redis. What a test stopped is started again."""
    stack, _ = deployment
    for part in (stack.postgres, stack.redis, stack.workers[0], stack.webs[0]):
        part.thaw()
        part.start()
    return stack


@pytest.fixture
def caller(stack, deployment, tmp_path):
    headers = {"Authorization": f"Bearer {deployment[1]}"}
    with httpx.Client(base_url=stack.webs[0].url, headers=headers, timeout=60, trust_env=False) as client:
        caller = Caller(client, tmp_path)
        yield caller
        caller.release_held_calls()
