from decimal import Decimal

import pytest

from agents.providers import connect
from agents.providers.spec import BadSpec, read_spec


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("secret", "Write the model as"),
        ("gemini:pro", "Write the model as"),
        ("openai:", "Write the model as"),
        ("compatible:http://me:secret@localhost/v1", "Write the model as"),
        ("compatible:local", "needs its server"),
        ("compatible:local?url=localhost:8080", "starts with http://"),
        ("compatible:local?url=http://localhost:secret/v1", "starts with http://"),
        ("compatible:local?url=http://me:secret@localhost/v1", "STATEWARD_MODEL_KEY"),
        ("compatible:local?url=http://localhost/v1?key=secret", "STATEWARD_MODEL_KEY"),
        ("openai:gpt-4o?url=http://localhost/v1", "OPENAI_BASE_URL"),
        ("openai:gpt-4o?key=secret", "The options are"),
        ("openai:gpt-4o?tools=no&tools=yes", "at most once"),
        ("openai:gpt-4o?tools=false", "yes or no"),
        ("openai:gpt-4o?price=3", "price=0.80/4"),
        ("openai:gpt-4o?price=-1/NaN", "price=0.80/4"),
    ],
)
def test_a_bad_spec_says_what_to_write_and_repeats_no_secret(server, spec, words):
    with pytest.raises(BadSpec, match=words) as caught:
        connect(spec)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("key", ["", "two\nlines"])
def test_a_hosted_model_needs_a_usable_key(server, monkeypatch, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key)
    with pytest.raises(BadSpec, match="ANTHROPIC_API_KEY"):
        connect("anthropic:claude-haiku-4-5")


def test_an_empty_address_counts_as_unset(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "")
    assert read_spec("openai:gpt-4o").url == "https://api.openai.com/v1"


def test_a_model_is_connected_once_and_named_without_its_address(server):
    spec = f"compatible:org/llama3:8b?url={server.url}/v1&tools=no"
    assert connect(spec) is connect(spec)
    assert connect(spec).name == "compatible:org/llama3:8b"
    assert server.requests == []


@pytest.mark.parametrize(
    ("spec", "dollars"),
    [
        ("anthropic:claude-haiku-4-5", Decimal("0.0015")),
        ("openai:gpt-4o-mini", Decimal("0.00021")),
        ("openai:gpt-4o-mini?price=0.1/0.2", Decimal("0.00012")),
        ("openai:not-yet-released", None),
        ("compatible:gpt-4o-mini?url={url}", None),
        ("compatible:local?url={url}&price=0/0", 0),
    ],
)
def test_prices(server, spec, dollars):
    assert connect(spec.format(url=server.url)).cost(1000, 100) == dollars
