import pytest


@pytest.fixture(autouse=True)
def own_bookings(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEWARD_HOME", str(tmp_path))
