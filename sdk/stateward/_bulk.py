"""Refuses a huge Python value before anything copies, validates or serialises it.

Each of those takes many times the value's size: orjson alone reserves eight bytes or more for each byte of text,
and kills the process if it cannot have them. The work done here is bounded by the limit, not by the value.
"""

from collections.abc import Iterable, Mapping, Sequence, Set, ValuesView
from decimal import Decimal
from itertools import chain, islice
from sys import getsizeof
from typing import Any

from pydantic import BaseModel

from stateward import _limits as limits
from stateward._errors import BadValue

# Far past any number that can be stored. Nearer ones are refused later, with their place in the value.
_HUGE_DIGITS = 10 * limits.DECIMAL_DIGITS


def check_bulk(value: object, where: str) -> None:
    characters, parts = _measure(value, where, limits.RESULT_PARTS)
    if characters > limits.RESULT_CHARACTERS:
        passed = f"{limits.RESULT_CHARACTERS:,} characters"
    elif parts > limits.RESULT_PARTS:
        passed = f"{limits.RESULT_PARTS:,} parts"
    else:
        return
    raise BadValue(f"{where} holds more than the limit of {passed}. Keep bulk data in an Artifact.")


def check_may_fit(value: object, where: str, most_bytes: int) -> None:
    """Refuse what is sure to take more as JSON, in which each character and each part takes a byte at least."""
    characters, parts = _measure(value, where, most_bytes)
    if characters + parts > most_bytes:
        raise BadValue(f"{where} takes more than the limit for one value, which is {most_bytes:,} bytes.")


def _measure(value: object, where: str, most_parts: int) -> tuple[int, int]:
    """Its characters and parts, keys included. The count stops soon after `most_parts`."""
    if type(value) is str:
        return len(value), 1
    characters, parts = 0, 1
    level: list[Any] = [value]
    # What lies deeper, or contains itself, is left for `plain` to refuse as nested.
    for _ in range(2 * limits.NESTING):
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                characters += len(item)
            elif kind is int:
                if item.bit_length() > 4 * _HUGE_DIGITS:
                    raise too_many_digits(where)
            elif item is None or kind is bool:
                continue
            elif kind is Decimal:
                if getsizeof(item) > _HUGE_DIGITS or abs(item.adjusted()) > _HUGE_DIGITS:
                    raise too_many_digits(where)
            elif (room := most_parts - parts - len(below)) < 0:
                break
            elif kind is dict and len(item) < room:
                below += item
                below += item.values()
            elif kind is list and len(item) < room:
                below += item
            elif isinstance(item, str | bytes | bytearray):
                characters += len(item)
            else:
                below += islice(_inside(item), room + 1)
        parts += len(below)
        if not below or parts > most_parts:
            break
        level = below
    return characters, parts


def _inside(item: Any) -> Iterable[object]:
    if isinstance(item, BaseModel):
        fields = type(item).__pydantic_fields__
        shown = (value for name, value in vars(item).items() if name in fields and not fields[name].exclude)
        return chain(shown, (item.__pydantic_extra__ or {}).values())
    if isinstance(item, Mapping):
        return chain.from_iterable(item.items())
    if isinstance(item, Sequence | Set | ValuesView):
        return item
    return (getattr(item, name, None) for name in getattr(item, "__dataclass_fields__", ()))


def too_many_digits(where: str) -> BadValue:
    return BadValue(f"{where} holds a number of more than {limits.DECIMAL_DIGITS} digits.")
