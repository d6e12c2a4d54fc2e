import pytest

from examples.support import support
from tests.support.chat import Chat


@pytest.fixture
def chat(cast):
    return Chat(cast, cast.start(support, message="Hello"))
