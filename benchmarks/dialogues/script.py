"""Turns a dialogue's labels into the replies that each service's agent gives."""

from collections import defaultdict

from benchmarks.dialogues.dataset import Dialogue, Labels
from benchmarks.dialogues.names import Names
from stateward import ToolCall
from stateward._codec import JsonObject
from stateward._loop.scripted import Line
from stateward._manifest import FINISH, HANDOFF_PREFIX, MESSAGE_SLOT, PROPOSE


class Script:
    def __init__(self, dialogue: Dialogue, names: Names) -> None:
        self.replies: dict[str, list[Line]] = defaultdict(list)
        self.first_agent = ""
        self._names, self._active = names, ""
        self._known: dict[str, Labels] = {}
        self._calls: list[ToolCall] = []
        turns = dialogue.turns
        for number in range(0, len(turns), 2):
            user, system = turns[number], turns[number + 1] if number + 1 < len(turns) else None
            changes = {each.service: self._changes(each.service, each.state) for each in user.frames}
            answering = {each.service: each.service_call for each in system.frames} if system else {}
            # Only its own agent can write a service's slots, so each that changed gets a visit.
            passing = [service for service in changes if changes[service] and service not in answering]
            for service in [*sorted(passing, key=lambda each: each != self._active), *answering]:
                self._go_to(service)
                if changes.get(service):
                    self._calls.append(ToolCall(PROPOSE, changes[service]))
                if call := answering.get(service):
                    self._calls.append(ToolCall(names.tools[service, call.method], call.parameters))
                    self._send_calls()
            self._send_calls()
            if system and number + 2 < len(turns):
                self._reply(system.utterance)
            else:
                self._reply(ToolCall(FINISH, {MESSAGE_SLOT: system.utterance} if system else {}))

    def _changes(self, service: str, labels: Labels | None) -> JsonObject:
        if labels is None:
            return {}
        before, self._known[service] = self._known.get(service), labels
        old, new = before.filled if before else {}, labels.filled
        # A Keyed slot only merges, so a value is removed by leaving it no spellings.
        values = {slot: new.get(slot, []) for slot in old | new if old.get(slot) != new.get(slot)}
        changes: JsonObject = {self._names.values_slot(service): values} if values else {}
        if before is None or before.active_intent != labels.active_intent:
            changes[self._names.intent_slot(service)] = labels.active_intent
        return changes

    def _go_to(self, service: str) -> None:
        agent = self._names.agents[service]
        if not self.first_agent:
            self.first_agent = agent
        elif service != self._active:
            self._calls.append(ToolCall(HANDOFF_PREFIX + agent))
            self._send_calls()
        self._active = service

    def _send_calls(self) -> None:
        if self._calls:
            self._reply(self._calls)
            self._calls = []

    def _reply(self, line: Line) -> None:
        self.replies[self._names.agents[self._active]].append(line)
