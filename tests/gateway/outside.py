"""An agent that takes its turns over HTTP."""

import re
from pathlib import Path

from sessions.models import Session
from stateward._codec import loads

PAGE = Path(__file__).resolve().parents[2] / "docs" / "outside-agents.md"


def credit():
    """The manifest in the docs."""
    return loads(re.search(r"```json\n(.*?)```", PAGE.read_text(), re.DOTALL)[1])


class Outsider:
    def __init__(self, cast, manifest=None, *, scopes=("act", "vouch"), facts=None, **inputs):
        manifest = manifest or credit()
        registered = cast.api.post("workflows", manifest)
        assert registered.status_code in (200, 201), registered.data
        started = cast.api.post(
            f"workflows/{manifest['name']}/sessions", {"inputs": inputs, "facts": facts or {}}
        )
        assert started.status_code == 201, started.data
        self.id, self.api = started.data["session"], cast.api_with(*scopes)

    @property
    def session(self):
        return Session.objects.get(pk=self.id)

    def turns(self):
        return self.api.get(f"sessions/{self.id}/turns").data["turns"]

    @property
    def turn(self):
        (only,) = self.turns()
        return only

    def send(self, route, turn=None, /, **body):
        headers = {} if "key" in body else {"If-Match": f'"{(turn or self.turn)["version"]}"'}
        return self.api.post(f"sessions/{self.id}/turns/{route}", body, **headers)

    def do(self, route, turn=None, /, **body):
        response = self.send(route, turn, **body)
        assert response.status_code == 200, response.data
        return response.data
