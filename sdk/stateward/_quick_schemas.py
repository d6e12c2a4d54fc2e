"""A short cut past jsonschema, which is slow, for values that plainly fit a schema of the common keywords.

A test made here may only say "this fits" or "ask jsonschema". So every refusal, and its wording, is jsonschema's.
"""

import operator
from collections.abc import Callable
from decimal import Decimal

from jsonschema import FormatChecker

from stateward._codec import Json, JsonObject

Fits = Callable[[Json], bool]

_TYPES: dict[str, set[type]] = {
    "null": {type(None)},
    "boolean": {bool},
    "integer": {int},
    "number": {int, Decimal},
    "string": {str},
    "array": {list},
    "object": {dict},
}
_REMARKS = {"description", "default", "examples", "title", "deprecated", "readOnly", "writeOnly"}
_OF_OBJECTS = {"properties", "required", "additionalProperties"}
_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_LENGTHS = {
    "minLength": (str, operator.ge),
    "maxLength": (str, operator.le),
    "minItems": (list, operator.ge),
    "maxItems": (list, operator.le),
}


def quick_test(schema: Json, formats: FormatChecker) -> Fits:
    if not isinstance(schema, dict):
        return lambda _: schema is True
    named = schema.get("type", list(_TYPES))
    types = set[type]().union(*(_TYPES[name] for name in ([named] if isinstance(named, str) else named)))
    tests = [_test_of(key, schema[key], formats) for key in schema.keys() - _REMARKS - _OF_OBJECTS - {"type"}]
    if schema.keys() & _OF_OBJECTS:
        tests.append(_test_of_objects(schema, formats))

    def fits(value: Json) -> bool:
        if type(value) not in types:
            return False
        for test in tests:  # noqa: SIM110 (a generator would double the time)
            if not test(value):
                return False
        return True

    return fits


def _test_of(keyword: str, given: Json, formats: FormatChecker) -> Fits:
    if keyword in _BOUNDS:
        within = _BOUNDS[keyword]
        return lambda value: type(value) not in _TYPES["number"] or within(value, given)
    if keyword in _LENGTHS:
        kind, within = _LENGTHS[keyword]
        return lambda value: type(value) is not kind or within(len(value), given)
    if keyword in ("enum", "const"):
        texts = {each for each in (given if keyword == "enum" else [given]) if isinstance(each, str)}
        return lambda value: type(value) is str and value in texts
    if keyword == "format":
        return lambda value: formats.conforms(value, given)
    if keyword == "items":
        item_fits = quick_test(given, formats)
        return lambda value: type(value) is not list or all(map(item_fits, value))
    if keyword == "anyOf":
        options = [quick_test(option, formats) for option in given]
        return lambda value: any(option(value) for option in options)
    return lambda _: False


def _test_of_objects(schema: JsonObject, formats: FormatChecker) -> Fits:
    fields = {name: quick_test(part, formats) for name, part in schema.get("properties", {}).items()}
    other = quick_test(schema.get("additionalProperties", True), formats)
    required = set(schema.get("required", ()))

    def fits(value: Json) -> bool:
        if type(value) is not dict:
            return True
        for name, item in value.items():
            if not fields.get(name, other)(item):
                return False
        return value.keys() >= required

    return fits
