import pytest


@pytest.fixture(autouse=True)
def own_outside_systems(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEWARD_HOME", str(tmp_path))
