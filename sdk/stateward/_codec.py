"""The one way values are read and written, whether from HTTP, a model, a form or a file.

A plain value is JSON in which every fraction is a `Decimal`: floats never reach the ledger.
"""

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, DecimalException
from enum import Enum
from typing import Any, NoReturn, TypeAlias

import orjson
from pydantic import SecretStr
from pydantic_core import PydanticSerializationError, to_jsonable_python

from stateward import _limits as limits
from stateward._artifacts import Artifact
from stateward._errors import BadValue

Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]


def dumps(value: Json, *, indent: bool = False) -> bytes:
    """Serialise a plain value."""
    return orjson.dumps(value, default=_exact_number, option=orjson.OPT_INDENT_2 if indent else 0)


def _exact_number(value: object) -> orjson.Fragment:
    if isinstance(value, Decimal):
        return orjson.Fragment(str(value))
    raise TypeError


_stored = json.JSONDecoder(parse_float=Decimal)


def loads_stored(data: bytes) -> Json:
    """Read back what `dumps` wrote."""
    return _stored.decode(data.decode())


def loads(data: bytes | str, where: str = "the JSON") -> Json:
    """Read JSON from outside into a plain value, or say why that cannot be done exactly."""

    def refuse_constant(name: str) -> NoReturn:
        raise BadValue(f"{where} holds {name}, which is not a number that can be stored.")

    def refuse_repeats(pairs: list[tuple[str, Json]]) -> JsonObject:
        found: JsonObject = {}
        for key, item in pairs:
            if key in found:
                raise BadValue(f"{where} gives the key {shorten(key, 60)!r} twice.")
            found[key] = item
        return found

    try:
        parsed = json.loads(
            data.removeprefix("\ufeff") if isinstance(data, str) else data,
            parse_float=Decimal,
            parse_constant=refuse_constant,
            object_pairs_hook=refuse_repeats,
        )
    except RecursionError:
        raise _too_deep(where) from None
    except json.JSONDecodeError as error:
        raise BadValue(
            f"{where} is not valid JSON: {error.msg} (line {error.lineno}, column {error.colno})."
        ) from None
    except UnicodeDecodeError:
        raise BadValue(f"{where} is not UTF-8 text.") from None
    except (ValueError, DecimalException):
        raise _too_many_digits(where) from None
    return plain(parsed, where)


def plain(value: object, where: str = "the value", _depth: int = 0) -> Json:
    """Turn a Python value into a plain one, refusing whatever would not survive storage.

    A `SecretStr` or an `Artifact` is left as it is, for `_references.conceal` to take out.
    """
    if value is None or isinstance(value, bool | SecretStr | Artifact):
        return value
    if isinstance(value, Enum):
        return plain(value.value, where, _depth)
    if isinstance(value, str):
        return _plain_text(value, where)
    if isinstance(value, int | float | Decimal):
        return _plain_number(value, where)
    if isinstance(value, date | time):
        return value.isoformat()
    if _depth >= limits.NESTING:
        raise _too_deep(where)
    if isinstance(value, Mapping):
        keys = [str(plain(key, where, _depth)) for key in value]
        if len(set(keys)) < len(keys):
            raise BadValue(f"{where} has two keys that are the same as text.")
        return {
            key: plain(item, f"{where}.{key[:40]}", _depth + 1)
            for key, item in zip(keys, value.values(), strict=True)
        }
    if isinstance(value, list | tuple):
        return [plain(item, f"{where}[{index}]", _depth + 1) for index, item in enumerate(value)]
    if isinstance(value, set | frozenset):
        return sorted(plain(list(value), where, _depth), key=dumps)
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(by_alias=True), where, _depth + 1)
    if hasattr(value, "__dataclass_fields__"):
        return plain({name: getattr(value, name) for name in value.__dataclass_fields__}, where, _depth)
    try:
        return plain(to_jsonable_python(value), where, _depth + 1)
    except (PydanticSerializationError, ValueError):
        raise BadValue(f"{where} is a {type(value).__name__}, which has no JSON form.") from None


def _plain_text(text: str, where: str) -> str:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise BadValue(
                f"{printable(where)} holds a lone surrogate (U+{ord(text[error.start]):04X}), "
                "which is not valid Unicode."
            ) from None
    return str(text)


def _plain_number(number: float | Decimal, where: str) -> int | Decimal:
    if isinstance(number, int):
        if not limits.SMALLEST_INTEGER <= number <= limits.LARGEST_INTEGER:
            raise BadValue(f"{where} is an integer of more than 64 bits. Send it as text.")
        return int(number)
    exact = Decimal(repr(number)) if isinstance(number, float) else number
    _, digits, exponent = exact.as_tuple()
    if not isinstance(exponent, int):
        raise BadValue(f"{where} is {exact}, which is not a number that can be stored.")
    if len(digits) > limits.DECIMAL_DIGITS or abs(exponent) > limits.DECIMAL_DIGITS:
        raise _too_many_digits(where)
    # JSON cannot tell Decimal("5") from 5, so settle on what will be read back.
    return _plain_number(int(exact), where) if exponent == 0 else exact


def _too_deep(where: str) -> BadValue:
    return BadValue(f"{shorten(where, 80)} is nested more than {limits.NESTING} levels deep.")


def _too_many_digits(where: str) -> BadValue:
    return BadValue(f"{where} holds a number of more than {limits.DECIMAL_DIGITS} digits.")


def check_size(value: Json, where: str) -> None:
    size = len(dumps(value))
    if size > limits.VALUE_BYTES:
        raise BadValue(
            f"{where} takes {size:,} bytes, and the limit for one value is {limits.VALUE_BYTES:,}."
        )


def text_within(value: object, limit: int, where: str) -> str:
    if not isinstance(value, str):
        raise BadValue(f"{where} must be text.")
    if len(value) > limit:
        raise BadValue(f"{where} has {len(value):,} characters, and the limit is {limit:,}.")
    return _plain_text(value, where)


def label(value: object, where: str) -> str:
    """A short name or id, fit for a database column and a line of a page."""
    text = text_within(value, limits.LABEL_CHARACTERS, where)
    if not text.isprintable():
        raise BadValue(f"{where} holds a character that cannot be printed.")
    return text


def visible(text: str) -> str:
    """Spell out the characters that a reader would not see, or that a text column cannot hold."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in "\n\t" else f"⟨U+{ord(each):04X}⟩" for each in text)


def printable(text: str) -> str:
    """For text that must be stored whatever it holds, such as an exception's message."""
    return text.encode(errors="backslashreplace").decode()


def shorten(text: str, limit: int = limits.REASON_CHARACTERS) -> str:
    return printable(text if len(text) <= limit else text[: limit - 1] + "…")


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else dumps(value).decode()


def same(left: Json, right: Json) -> bool:
    """Equality as JSON sees it: in Python, True == 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(item, right[key]) for key, item in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def write_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


def whole_seconds(duration: timedelta) -> int:
    return -(-duration // timedelta(seconds=1))
