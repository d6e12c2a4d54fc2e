"""The module that the worker loads its workflow from."""

import os
from functools import cache
from pathlib import Path

from benchmarks.dialogues.dataset import FOLDER_VARIABLE, read_dataset
from benchmarks.dialogues.workflow import build_workflow
from sessions.models import Session


@cache
def _dialogue_of(session: str) -> int:
    return int(Session.objects.get(stream__id=session).reference)


workflow = build_workflow(read_dataset(Path(os.environ[FOLDER_VARIABLE])), _dialogue_of)
