"""Loaded by schemathesis. Random ids would find only 404s, so most are swapped for those of real things."""

import json
import os
from pathlib import Path
from zlib import crc32

import httpx
import schemathesis

KNOWN = json.loads(Path(os.environ["KNOWN_THINGS"]).read_text())
_own_client = httpx.Client(trust_env=False, timeout=60)


def _swap(values, known, case):
    for name in values.keys() & known.keys():
        luck = crc32(ascii([name, case.path_parameters, case.query, case.body]).encode())
        if luck % 5 and type(values[name]) is type(known[name][0]):
            values[name] = known[name][luck // 5 % len(known[name])]


@schemathesis.hook
def before_call(context, case, **kwargs):
    path = case.operation.path
    if case.meta and case.meta.generation.mode.is_positive:
        _swap(case.path_parameters or {}, KNOWN["path"], case)
        if isinstance(case.body, dict):
            _swap(case.body, KNOWN["body"], case)
    else:
        _swap(
            case.path_parameters or {},
            {name: ids for name, ids in KNOWN["path"].items() if "_id" in name},
            case,
        )
    if str((case.query or {}).get("wait")) in map(str, range(1, 31)):
        case.query["wait"] = 0
    # The chat of an ended session is the only one whose stream comes to an end.
    caller = "ended" if path.endswith("/chat/events") else "customer" if "/chat/" in path else "backend"
    case.headers["Authorization"] = f"Bearer {KNOWN['tokens'][caller]}"
    if (
        "/turns/" in path
        and (session := case.path_parameters.get("outside_id")) in KNOWN["path"]["outside_id"]
    ):
        address = f"http://127.0.0.1:{os.environ['STATEWARD_PORT']}/api/v1/sessions/{session}/turns"
        seen = _own_client.get(address, headers={"Authorization": case.headers["Authorization"]}).json()
        for turn in seen.get("turns", [])[:1]:
            case.headers["If-Match"] = f'"{turn["version"]}"'


@schemathesis.hook
def after_call(context, case, response):
    with Path("answers.txt").open("a") as answers:
        print(case.operation.label, response.status_code, file=answers)
