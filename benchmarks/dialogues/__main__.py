import argparse
import json
import os
from importlib import import_module
from pathlib import Path

from benchmarks.dialogues.dataset import FOLDER_VARIABLE, read_dataset
from benchmarks.dialogues.workflow import build_workflow
from benchmarks.installation import scratch_installation
from stateward import RuleViolation, WorkflowError

parser = argparse.ArgumentParser(
    prog="python -m benchmarks.dialogues",
    description="Plays labelled dialogues through the ledger. It measures the state machinery, not a model.",
)
parser.add_argument("folder", type=Path, help="holds schema.json, and dialogues.jsonl.gz or dialogues*.json")
folder = parser.parse_args().folder

try:
    dataset = read_dataset(folder)
    workflow = build_workflow(dataset, dialogue_of=int)  # the worker builds its own, with the same digest
    os.environ[FOLDER_VARIABLE] = str(folder.resolve())
    os.environ.pop("STATEWARD_MODEL", None)
    with scratch_installation("benchmarks.dialogues.served"):
        sessions = import_module("benchmarks.dialogues.playing").play(dataset, workflow)
        counts = import_module("benchmarks.dialogues.counting").count(dataset, sessions)
except (RuleViolation, WorkflowError) as error:
    parser.exit(2, f"{error}\n")

for name, number in counts.items():
    print(f"{name:<18}{number:>12,}")
print(f"{'tokens saved':<18}{1 - counts['prompt_tokens'] / counts['transcript_tokens']:>12.1%}")
print(json.dumps(counts))
raise SystemExit(counts["states_equal"] != counts["states"])
