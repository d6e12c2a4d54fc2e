"""Each module lists some routes in OPEN_TO_ALL, PAGE_RULES and API, and may make their ids in `ids(cast)`."""

import pkgutil
from importlib import import_module

_MODULES = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]

OPEN_TO_ALL = {route for module in _MODULES for route in getattr(module, "OPEN_TO_ALL", ())}
PAGE_RULES = {route: rule for module in _MODULES for route, rule in getattr(module, "PAGE_RULES", {}).items()}
API = {route: method for module in _MODULES for route, method in getattr(module, "API", {}).items()}


def more_ids(cast):
    makers = [module.ids for module in _MODULES if hasattr(module, "ids")]
    return {name: value for make in makers for name, value in make(cast).items()}
