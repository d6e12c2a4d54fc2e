import os

import pytest

from tests.docs.terminal import Terminal
from tests.support.desk import desk  # noqa: F401


@pytest.fixture
def terminal(cast, tmp_path):
    """Its commands act on the tests' database."""
    with Terminal(tmp_path, os.environ | {"STATEWARD_WORKFLOWS": "examples"}) as opened:
        opened.use_tenant(cast.tenant)
        yield opened
