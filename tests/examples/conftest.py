import pytest
from django.conf import settings


@pytest.fixture(autouse=True)
def own_outside_systems(tmp_path, monkeypatch):
    monkeypatch.setenv("STATEWARD_HOME", str(tmp_path))
    (tmp_path / "keys").symlink_to(settings.STATEWARD_HOME / "keys")  # a worker needs the database's own
