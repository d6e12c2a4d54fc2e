"""How an API route describes itself, for the OpenAPI document."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel

Method = TypeVar("Method", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operation:
    """A decorator for the `get` or `post` of an ApiView."""

    summary: str
    reply: type[BaseModel]
    request: type[BaseModel] | None = None
    statuses: tuple[int, ...] = (200,)
    query: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Each query parameter's JSON Schema."""
    paged: bool = False
    """The reply is a page of `reply`s, and the route takes `after` and `limit`."""
    versioned: bool = False
    """The route honours If-Match."""

    def __call__(self, method: Method) -> Method:
        method.operation = self  # type: ignore[attr-defined]
        return method
