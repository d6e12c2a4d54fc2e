import pytest

from agents import providers
from tests.support.model_server import PROVIDERS, ModelServer


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(providers, "_models", {})  # A connected model keeps the address that it was given.
    with ModelServer() as running:
        for name, value in running.environment.items():
            monkeypatch.setenv(name, value)
        yield running


@pytest.fixture(params=PROVIDERS)
def provider(request):
    return request.param
