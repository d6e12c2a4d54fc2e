"""Finds an author's workflows, in the same way for the server and for `stateward check`."""

import pkgutil
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType

from stateward._authoring.workflow import Workflow

NOT_WORKFLOWS = ("_", "test", "conftest")


def workflows_in(name: str) -> list[Workflow]:
    """Those at the top level of a module, or of a package and its modules."""
    values = (value for module in _modules(name) for value in vars(module).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Workflow)))


def is_missing(name: str, error: BaseException) -> bool:
    """Whether there is no such module, as against one that it imports."""
    return isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")


def _modules(name: str) -> Iterator[ModuleType]:
    yield (module := import_module(name))
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith(NOT_WORKFLOWS):
            yield from _modules(f"{name}.{child.name}")
