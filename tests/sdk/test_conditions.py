from datetime import UTC, datetime
from decimal import Decimal

import pytest

from stateward import WorkflowError
from stateward import _limits as limits
from stateward._conditions import Condition

NAMES = {
    "refund": {
        "amount": Decimal("19.90"),
        "kind": "damaged",
        "urgent": True,
        "at": "2030-01-01T23:00:00-02:00",
    },
    "lines": [{"price": Decimal("0.1")}, {"price": Decimal("0.2")}],
    "barely": Decimal("100." + "0" * 40 + "1"),
    "text": "false",
    "empty": None,
    "now": datetime(2030, 1, 3, tzinfo=UTC),
}


@pytest.mark.parametrize(
    "source",
    [
        "0 < refund.amount <= 19.9",
        "sum(lines.price) == 0.1 + 0.2 == 0.3",
        "min(lines.price) * 2 == max(lines.price)",
        "abs(-refund.amount) / 2 - 0.95 == 9",
        "len(lines) == 2 and lines[-1]['price'] == 0.2",
        "refund.kind in ('lost', 'damaged') and 'x' not in refund",
        "empty is None and refund is not None",
        "refund.urgent or empty > 1",
        "now - refund.at == hours(23) < days(1)",
        "barely + 0 > 100 and abs(barely) > 100 and -barely < -100",
    ],
)
def test_what_can_be_said(source):
    assert Condition(source).holds(NAMES) is True
    assert Condition(f"not ({source})").holds(NAMES) is False


@pytest.mark.parametrize(
    "source",
    [
        *(
            "text",
            "refund.amount",
            "empty < 1",
            "empty != 1",
            "empty.amount is None",
            "refund.absent != 1",
            "1 / 0 > 1",
        ),
        *(
            "lines[2] is None",
            "refund.urgent == 1",
            "text != 1",
            "'9' > '10'",
            "text * 9 == text",
            "min([]) > 0",
        ),
        *("now + days(1e90) > now", "empty not in [1]", "text.__class__ is None", "empty > 1 or True"),
    ],
)
def test_what_cannot_be_worked_out_is_neither_true_nor_false(source):
    assert Condition(source).holds(NAMES) is None
    assert Condition(f"not ({source})").holds(NAMES) is None


@pytest.mark.parametrize(
    "source",
    [
        *(
            "",
            "a = 1",
            "a\0",
            "print(a)",
            "a.lower()",
            "len(a, a)",
            "len(*a)",
            "lambda: 1",
            "[a for a in a]",
            "9 ** 9",
        ),
        *("(a := 1)", "f'{a}'", "a[1:]", "a if a else a", "a is 1", "b'a'", "1j", "1e999", "{}", "~a"),
    ],
)
def test_what_is_refused(source):
    with pytest.raises(WorkflowError, match="cannot be used"):
        Condition(source)


@pytest.mark.parametrize(
    ("edge", "source"),
    [
        (limits.CONDITION_CHARACTERS, lambda size: "a" * size),
        (limits.CONDITION_DEPTH, lambda depth: "not " * depth + "True"),
    ],
)
def test_a_limit_admits_its_edge_and_no_more(edge, source):
    Condition(source(edge))
    with pytest.raises(WorkflowError, match=f"{edge:,}"):
        Condition(source(edge + 1))
