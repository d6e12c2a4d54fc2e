"""The agents of the review example. The implementer gets it wrong once, as a real one might."""

from examples.scripted import Line, just_told
from stateward import ModelRequest
from stateward.testing import ScriptedModel, call

_FIRST_TRY = "def discounted(cents, percent):\n    return cents - percent\n"
_SECOND_TRY = "def discounted(cents, percent):\n    return cents * (100 - percent) // 100\n"


def _implementer(request: ModelRequest) -> Line:
    build = request.state["build"]
    if build and not just_told(request)[0]:
        return call("read_artifact", artifact=build["log"]["artifact"])
    return [call("commit_source", source=_SECOND_TRY if build else _FIRST_TRY), call("finish")]


def _reviewer(request: ModelRequest) -> Line:
    if not just_told(request)[0]:
        return call("read_artifact", artifact=request.state["change"]["diff"]["artifact"])
    verdict = {"approve": True, "comment": f"I see no fault in its {request.node}."}
    return [call("propose", verdicts={request.branch: verdict}), call("finish")]


TEAM = ScriptedModel(
    {
        "planner": [
            [call("propose", plan=["Take the percentage off", "Keep to whole cents"]), call("finish")]
        ],
        "implementer": _implementer,
        "correctness": _reviewer,
        "style": _reviewer,
    }
)
