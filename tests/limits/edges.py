"""For each limit that needs no server, how to try an amount of it. `main` tries them all under caps."""

import json
import os
import resource
import zlib
from dataclasses import replace
from functools import cache
from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

from pydantic import SecretStr, TypeAdapter

from console.batches.reader import Reader
from console.files import TextFile
from console.replay.recording import read_recording
from gateway.asking.shapes import Ask
from gateway.schemas import checked_schema
from stateward import (
    COMPLETED,
    Artifact,
    Fact,
    Input,
    Keyed,
    Log,
    Policy,
    Route,
    RuleViolation,
    State,
    Workflow,
    WorkflowError,
)
from stateward import _artifacts as artifacts
from stateward import _limits as limits
from stateward._codec import dumps, loads, plain
from stateward._conditions import Condition
from stateward._engine.decide.gates import signature_of
from stateward._errors import BadValue
from stateward._loop.memory import MemoryVault
from stateward._loop.models import Reply, ToolCall
from stateward._loop.replies import read_reply
from stateward._record.ballots import Ballot
from stateward._record.events import serialise_body
from stateward._references import conceal
from stateward._schemas import normalise, to_typed
from stateward._verifier import VerificationFailed, verify
from stateward.testing import MemorySession
from tests.sdk.support import Probe, signing
from tests.sdk.teams.workflows import Team, fan_out
from tests.sdk.workflows import Bank, refunds

MEMORY_BYTES = 1024**3
CPU_SECONDS = 30
MIB = 1024**2


class Books(State):
    message: Input[str]
    note: Input[str]
    lines: Fact[Log[str]]
    prices: Fact[Keyed[int]]


def chain(length):
    targets = [f"n{at}" for at in range(1, length)] + [COMPLETED]
    nodes = [Route(f"n{at}", when={"True": to}, otherwise=to) for at, to in enumerate(targets)]
    return Workflow("books", Books, start="n0", nodes=nodes, ending=Policy())


def books(**inputs):
    return MemorySession(chain(1), inputs)


def start(**fields):
    return Probe(refunds(Bank()), paused=True, **fields)


def fill_state(size):
    session, piece = books(), limits.VALUE_BYTES // 2
    for done in range(0, size, piece):
        session.send(facts={"lines": "x" * (max(min(piece, size - done), 2) - 2)})


def fill_slot(entries):
    session = books()
    for done in range(0, entries, 5_000):
        session.send(facts={"prices": dict.fromkeys(map(str, range(done, min(done + 5_000, entries))), 1)})


def make_event(size):
    """Of many values, since each is checked by itself first."""
    many, rest = divmod(size - 9, 1003)
    serialise_body({"": ["x" * 1000] * many + ["x" * rest]})


def reach_event(seq):
    """Without the history before it, on which a step's cost does not depend."""
    session = books()
    session._store.state.seq = seq - 1
    session.send({"note": "Hello"})


def fan(branches):
    session = MemorySession(fan_out(Bank()), {"jobs": [1] * branches})
    if halt := session._store.state.branches.get("main") and session._store.state.branches["main"].halt:
        raise BadValue(halt.reason)
    assert len(session.get(Team.results)) == branches


def talk(messages):
    session = start()
    for _ in range(messages - 1):
        session.send({"message": "Hello?"})


def sign_together(gates):
    gate = Probe(refunds(Bank())).gate
    signature_of(
        replace(signing(gate), batch=("0" * 64,) * gates), gate.statement, gate.salt, ("supervisor",)
    )


def reply_with(calls):
    reply = Reply(text="", calls=(ToolCall("finish", "{}"),) * calls)
    workflow = refunds(Bank())
    if fault := read_reply(workflow, workflow._manifest.start, reply, structured=False)[2]:
        raise BadValue(fault)


def sparse(size, name="file"):
    with Path(name).open("wb") as file:
        file.truncate(size)
    return Path(name)


def keep_artifact(size):
    conceal(Artifact.from_file(sparse(size)), SimpleNamespace(keep_artifact=lambda *_: "kept:"), "It")


def read_export_line(size):
    with sparse(size - 1).open("ab+") as file:
        file.write(b"\n")
        file.seek(0)
        try:
            verify(file)
        except VerificationFailed as failure:
            if "not an unchanged" not in failure.reason:
                raise


@cache
def _packed(size):
    return zlib.compress(b"x" * size, wbits=31)


def unpack(size):
    TextFile(BytesIO(_packed(MIB) * (size // MIB) + _packed(size % MIB)), "It")


def read_batch(text):
    Reader(BytesIO(text.encode()), {"type": "object", "properties": {"a": {"type": "string"}}})


def read_runs(count):
    Path("tools.json").write_text("[]")
    with Path("runs.jsonl").open("w") as file:
        file.writelines(f'{{"run_id":"{at}","messages":[]}}\n' for at in range(count))
    read_recording(Path("runs.jsonl"))


def schema_in(parts):
    """Small as it is sent: each reference to 500 parts counts as 501."""
    references, rest = divmod(parts - 1, 501)
    many = [{"$ref": "#/$defs/big"}] * references + [{}] * rest
    normalise({"$defs": {"big": {"anyOf": [{}] * 499}}, "anyOf": many}, "it")


def ask(field, count):
    asked = {"action": "pay", "policy": "p", field: dict.fromkeys(map(str, range(count)), 1)}
    to_typed(TypeAdapter(Ask), asked, "request")


EDGES = {
    "VALUE_BYTES": lambda size: books(note="x" * (size - 2)),
    "NESTING": lambda depth: loads("[" * depth + "]" * depth),
    "DECIMAL_DIGITS": lambda digits: loads("1." + "1" * (digits - 1)),
    "SMALLEST_INTEGER": lambda number: dumps(plain(-number)),
    "LARGEST_INTEGER": lambda number: dumps(plain(number)),
    "MESSAGE_CHARACTERS": lambda size: books(message="x" * size),
    "REASON_CHARACTERS": lambda size: Ballot(verdict="reject", reason="é" * size),
    "LABEL_CHARACTERS": lambda size: start(reference="é" * size),
    "SECRET_CHARACTERS": lambda size: conceal(SecretStr("x" * size), MemoryVault(), "it"),
    "ARTIFACT_BYTES": keep_artifact,
    "STATE_BYTES": fill_state,
    "ENTRIES_IN_A_SLOT": fill_slot,
    "EVENTS_IN_A_SESSION": reach_event,
    "EVENT_BYTES": make_event,
    "EXPORT_LINE_BYTES": read_export_line,
    "SUBJECTS": lambda count: start(subjects=tuple(map(str, range(count)))),
    "BRANCHES": fan,
    "GATES_SIGNED_AT_ONCE": sign_together,
    "CALLS_IN_A_REPLY": reply_with,
    "RESULT_CHARACTERS": lambda size: dumps(plain(["é" * (size // 100)] * 100 + ["x" * (size % 100)])),
    "RESULT_PARTS": lambda parts: dumps(
        plain([[0] * 999] * ((parts - 1) // 1000) + [0] * ((parts - 1) % 1000))
    ),
    "NODES": chain,
    "CONDITION_CHARACTERS": lambda size: Condition("a" * size),
    "CONDITION_DEPTH": lambda depth: Condition("-" * depth + "1"),
    "SCHEMA_PARTS": schema_in,
    "OUTSIDE_SCHEMA_BYTES": lambda size: checked_schema({"const": "x" * (size - 12)}, "it", drop_costly=True),
    "REQUEST_ARGUMENTS": lambda count: ask("arguments", count),
    "REQUEST_EVIDENCE": lambda count: ask("evidence", count),
    "UNANSWERED_MESSAGES": talk,
    "FILE_BYTES": unpack,
    "BATCH_ROWS": lambda rows: read_batch("a\n" + "1\n" * rows),
    "BATCH_COLUMNS": lambda columns: read_batch("a" + "".join(f",{at}" for at in range(columns - 1))),
    "RECORDED_RUNS": read_runs,
}


def _try(name, amount):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    try:
        EDGES[name](amount)
    except (RuleViolation, WorkflowError, VerificationFailed) as refusal:
        return f"refused: {refusal}"
    except BaseException as error:
        return f"crashed: {error!r}"
    return "accepted"


def _in_a_child(name, amount):
    outcome = Path("outcome")
    outcome.write_text("killed")
    if not (child := os.fork()):
        outcome.write_text(_try(name, amount)[:2000])
        os._exit(0)
    used = os.wait4(child, 0)[2]
    return {
        "outcome": outcome.read_text(),
        "cpu": round(used.ru_utime + used.ru_stime, 2),
        "rss": used.ru_maxrss,
    }


def main():
    # The real one would have gigabytes written to the disk.
    limits.ARTIFACT_BYTES, artifacts.measured_copy.__defaults__ = 16 * MIB, (16 * MIB,)
    found = {}
    for name in EDGES:
        edge = abs(getattr(limits, name))
        found[name] = {
            "edge": edge,
            "tries": [_in_a_child(name, amount) for amount in (edge, edge + 1, 100 * edge)],
        }
    print(json.dumps(found))
