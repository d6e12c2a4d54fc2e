from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from stateward._quick_schemas import quick_test
from stateward._schemas import _formats, schema_of
from tests.sdk.workflows import Refund

SCALARS = [None, True, False, 0, 1, 2, Decimal("1.0"), Decimal("1.5"), "", "a", "ab", "2030-01-01"]
VALUES = [
    *SCALARS,
    *([], [1, "a"], [1, 1], {}, {"a": 1, "b": "a"}),
    *(shape for each in SCALARS for shape in ([each], {"a": each}, {"b": each})),
]
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
BOUNDS = ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "minItems"]
SIMPLE = {
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=3, unique=True),
    "enum": st.lists(st.sampled_from(VALUES[:20]), max_size=3),
    "const": st.sampled_from(SCALARS),
    "format": st.sampled_from(["date", "decimal"]),
    "required": st.lists(st.sampled_from("ab"), unique=True),
    "pattern": st.just("^a$"),
    "uniqueItems": st.just(True),
    **dict.fromkeys([*BOUNDS, "maxItems"], st.integers(0, 2)),
}


def of_keywords(keywords):
    pairs = st.one_of([st.tuples(st.just(name), given) for name, given in keywords.items()])
    return st.lists(pairs, min_size=1, max_size=3).map(dict)


def around(inner):
    nested = dict.fromkeys(["items", "additionalProperties", "not"], inner)
    nested |= dict.fromkeys(["anyOf", "oneOf", "prefixItems"], st.lists(inner, min_size=1, max_size=2))
    nested |= dict.fromkeys(
        ["properties", "patternProperties"], st.dictionaries(st.sampled_from("ab"), inner)
    )
    return st.builds(dict.__or__, of_keywords(nested), of_keywords(SIMPLE) | st.just({}))


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.recursive(st.booleans() | of_keywords(SIMPLE), around, max_leaves=4))
def test_it_never_passes_what_jsonschema_refuses(schema):
    fits, validator = quick_test(schema, _formats), Draft202012Validator(schema, format_checker=_formats)
    assert [value for value in VALUES if fits(value) and not validator.is_valid(value)] == []


@pytest.mark.parametrize("kind", [Refund, Refund | None])
def test_it_knows_the_schema_of_an_ordinary_model(kind):
    fits = quick_test(schema_of(TypeAdapter(kind), "it"), _formats)
    assert fits({"amount": Decimal("19.90")})
    assert not fits({"amount": "19.90"})
