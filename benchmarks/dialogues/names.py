"""Names that a workflow accepts, for services and intents that may be called anything."""

import re
from collections.abc import Mapping, Sequence

from stateward._manifest import ENDINGS, HANDOFF_PREFIX, PERSON

OPENING = "opening"
_LONGEST = 36  # leaves room for a number and a slot's suffix


class Names:
    def __init__(self, intents: Mapping[str, Sequence[str]]) -> None:
        self._taken = {*ENDINGS, PERSON, OPENING}
        self.agents = {service: self._unused(service) for service in intents}
        self.tools = {
            (service, intent): self._unused(f"{self.agents[service]}_{intent}")
            for service, names in intents.items()
            for intent in names
        }

    def values_slot(self, service: str) -> str:
        return f"{self.agents[service]}_values"

    def intent_slot(self, service: str) -> str:
        return f"{self.agents[service]}_intent"

    def _unused(self, wanted: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wanted)
        if not stem[:1].isalpha() or stem.startswith(HANDOFF_PREFIX):
            stem = f"s{stem}"
        name, number = stem[:_LONGEST], 1
        while name in self._taken:
            number += 1
            name = f"{stem[:_LONGEST]}_{number}"
        self._taken.add(name)
        return name
