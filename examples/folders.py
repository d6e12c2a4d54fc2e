"""Where the examples keep what stands in for outside systems."""

import os
import tempfile
from pathlib import Path


def example_path(name: str) -> Path:
    folder = Path(os.environ.get("STATEWARD_HOME") or tempfile.gettempdir(), "stateward-examples")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder / name
