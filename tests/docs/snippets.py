"""Runs a page's Python, with the names of `stateward` and the usual types already imported."""

import ast
from datetime import timedelta
from decimal import Decimal

import stateward

_USUAL = {name: getattr(stateward, name) for name in stateward.__all__}
_USUAL |= {"Decimal": Decimal, "timedelta": timedelta, "__name__": __name__}


def execute(source, **given):
    """Gives the names that it leaves."""
    exec(source, names := _USUAL | given)
    return names


def values_of(source, **given):
    """Gives the value of each statement that is only an expression."""
    names, values = _USUAL | given, []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Expr):
            values.append(eval(ast.unparse(statement), names))
        else:
            exec(ast.unparse(statement), names)
    return values
