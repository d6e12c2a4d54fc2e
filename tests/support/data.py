"""Public data sets. They are not part of the project, so a test skips where one is absent."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "data"


def public_data(name):
    if not (FOLDER / name).exists():
        pytest.skip(f"../shared/data/{name} is absent")
    return FOLDER / name
