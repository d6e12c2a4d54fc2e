import pytest

from tests.limits.sizes import LOWERED


def pytest_addoption(parser):
    parser.addoption("--full-size", action="store_true", help="lower no limit, which takes many minutes")


@pytest.fixture(scope="session")
def lowered(request):
    return {} if request.config.getoption("--full-size", False) else LOWERED
