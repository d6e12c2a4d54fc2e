import pytest

GOOD = """
from stateward import *
class S(State):
    name: Input[str]
@tool(effect="none")
def hello() -> str: return "hi"
flow = Workflow("mine", S, start="hello", nodes=[Step("hello", hello, then={then})])
"""


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "no such module"),
        ("x = 1", "has no Workflow"),
        ("import not_installed_anywhere", "No module named 'not_installed_anywhere'"),
        (GOOD.format(then="'helo'"), "unknown node 'helo'. Did you mean 'hello'?"),
    ],
    ids=["missing", "empty", "import error", "mistake"],
)
def test_a_module_that_cannot_be_used_stops_the_server_with_its_cause(installation, source, words):
    if source:
        (installation.folder / "flows.py").write_text(source)
    installation.env["STATEWARD_WORKFLOWS"] = "flows"
    result = installation.run("serve")
    assert result.returncode == 2
    assert words in result.stderr
