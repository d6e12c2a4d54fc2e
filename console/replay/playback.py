"""The workflow in which a recording plays the model and the tools.

It is saved in the data folder under its manifest's digest, so that any worker there can run it.
"""

from functools import cached_property, lru_cache, partial
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal

from django.conf import settings
from pydantic import BaseModel

from accounts.models import Role
from console.replay.recording import Recording, Script
from ledger.keyfiles import private_file
from stateward import (
    COMPLETED,
    Agent,
    Budget,
    EffectKey,
    Input,
    ModelRequest,
    Policy,
    Reply,
    State,
    Tool,
    ToolCall,
    Workflow,
)
from stateward._codec import dumps, loads_stored
from stateward._loop.tokens import most_tokens
from stateward._manifest import FINISH, HANDOFF_PREFIX, PROPOSE
from stateward.testing import ScriptedModel

NAME_PREFIX = "replay-"
REVIEWER_ROLE = "replay-reviewer"
AGENT = "agent"
# Workers may be killed during a replay, and each lost call stays charged.
_SPARE_ATTEMPTS = 20


class Played(State):
    message: Input[str]
    recorded_run: Input[str]


def tool_name(recorded: str) -> str:
    """A recorded tool may have a name that means something else to an agent here."""
    return (
        f"recorded_{recorded}"
        if recorded in (FINISH, PROPOSE) or recorded.startswith(HANDOFF_PREFIX)
        else recorded
    )


class Playback(BaseModel):
    recording: Recording
    gated: list[str]
    effect: Literal["idempotent", "once"]
    journal: str | None

    @cached_property
    def data(self) -> bytes:
        return dumps(self.model_dump())

    @cached_property
    def workflow(self) -> Workflow:
        policy = Policy(role=[Role.SUPERVISOR.value, REVIEWER_ROLE])
        tools = [
            Tool.from_schema(
                tool_name(tool.name),
                tool.parameters,
                partial(self._result, tool.name),
                description=tool.description,
                reads={"recorded_run": Played.recorded_run},
                effect=self.effect if tool.name in self.gated else "none",
                gate=policy if tool.name in self.gated else None,
            )
            for tool in self.recording.tools
        ]
        agent = Agent(
            AGENT,
            instructions=self.recording.instructions,
            reads=[Played.recorded_run],
            tools=tools,
            then=COMPLETED,
            model=ScriptedModel({AGENT: self._reply}),  # its own, so that STATEWARD_MODEL does not replace it
        )
        return Workflow(
            NAME_PREFIX + sha256(self.data).hexdigest()[:10],
            Played,
            start=AGENT,
            nodes=[agent],
            budget=self._budget(),
        )

    def _budget(self) -> Budget:
        scripts = self.recording.runs.values()
        fixed = dumps(self.recording.model_dump(exclude={"runs"})).decode()
        # Twice over, for the tags and escapes that a prompt adds.
        prompt = 2 * most_tokens(
            fixed + max((dumps(script.model_dump()).decode() for script in scripts), key=len)
        )
        calls = max(len(script.replies) for script in scripts) + 1 + _SPARE_ATTEMPTS
        reply = max(
            (len(dumps(reply.model_dump())) for script in scripts for reply in script.replies), default=100
        )
        return Budget(
            turns=calls,
            tokens=calls * (prompt + reply),
            retries=_SPARE_ATTEMPTS,
            prompt_tokens=prompt,
            reply_tokens=reply,
        )

    def script(self, run: str) -> Script:
        return self.recording.runs[run]

    def _reply(self, request: ModelRequest) -> Reply:
        replies = self.script(request.state["recorded_run"]).replies
        if request.turn >= len(replies):
            return Reply(calls=[ToolCall(FINISH)])
        reply = replies[request.turn]
        if not reply.calls and not reply.answer:
            return Reply(calls=[ToolCall(FINISH, {"message": reply.text})])
        return Reply(reply.text, [ToolCall(tool_name(call.name), call.arguments) for call in reply.calls])

    def _result(self, tool: str, arguments: dict[str, Any], key: EffectKey) -> str:
        run = arguments["recorded_run"]
        if self.journal:
            line = {
                "run": run,
                "position": key.position,
                "tool": tool,
                "session": key.session,
                "key": str(key),
            }
            with Path(self.journal).open("ab", buffering=0) as journal:
                journal.write(dumps(line) + b"\n")
        return self.script(run).results[key.position]

    def save(self) -> None:
        private_file(_path(self.workflow.digest), lambda: self.data)


def _path(digest: str) -> Path:
    return Path(settings.STATEWARD_HOME, "replays", f"{digest}.json")


def find_playback(digest: str) -> Playback | None:
    return _load(digest) if _path(digest).exists() else None


@lru_cache(maxsize=8)
def _load(digest: str) -> Playback:
    return Playback.model_validate(loads_stored(_path(digest).read_bytes()))


def find_replayed_workflow(digest: str) -> Workflow | None:
    playback = find_playback(digest)
    return playback.workflow if playback and playback.workflow.digest == digest else None
