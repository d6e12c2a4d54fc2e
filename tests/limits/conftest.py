import pytest

from tests.limits.sizes import LOWERED


def pytest_addoption(parser):
    parser.addoption("--full-size", action="store_true", help="use the real limits, which takes many minutes")


@pytest.fixture(scope="session")
def lowered(request):
    # A hundred times as many effects would not fit in one session.
    always = {"EFFECTS_LISTED": LOWERED["EFFECTS_LISTED"]}
    return always if request.config.getoption("--full-size", False) else LOWERED
