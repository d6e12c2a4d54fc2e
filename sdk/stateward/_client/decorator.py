"""`requires_approval`: a function that runs only with a signed Decision, and then once."""

import inspect
import json
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from decimal import Decimal
from functools import wraps
from typing import Any, TypeVar, cast, get_type_hints

from pydantic import PydanticUserError, TypeAdapter

from stateward._client.clients import AsyncClient, Client
from stateward._codec import Json, JsonObject, dumps, plain, same
from stateward._errors import BadValue, Refused, WorkflowError
from stateward._schemas import Checker, schema_of, to_typed

Function = TypeVar("Function", bound=Callable[..., Any])

_RECEIVERS = ("self", "cls")


def requires_approval(
    *,
    policy: str,
    action: str | None = None,
    key: Callable[..., str] | None = None,
    evidence: Callable[..., Mapping[str, object]] | None = None,
    facts: Callable[..., Mapping[str, object]] | None = None,
    editable: bool = True,
    timeout: float | None = None,
    client: Client | AsyncClient | None = None,
) -> Callable[[Function], Function]:
    """Each call asks, waits, and runs with the arguments that were signed, or raises NotApproved.

    `key`, `evidence` and `facts` are called with the function's own arguments. Calls with the same key are
    one request, so the function runs for one of them, and the others get its recorded result.
    """

    def decorate(function: Function) -> Function:
        name, is_async = action or function.__name__, inspect.iscoroutinefunction(function)
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(f"{name} is a generator, whose outcome could not be reported when it returns.")
        if client and isinstance(client, AsyncClient) != is_async:
            raise TypeError(f"{name} needs client={'AsyncClient' if is_async else 'Client'}(...).")

        def request(call: _Call, args: Any, kwargs: Any) -> dict[str, Any]:
            return {
                "action": name,
                "arguments": call.arguments,
                "policy": policy,
                "key": key and f"{name}:{key(*args, **kwargs)}",
                "evidence": evidence and evidence(*args, **kwargs),
                "facts": facts and facts(*args, **kwargs),
                "editable": editable,
                "schema": call.schema(),
            }

        @wraps(function)
        def blocking(*args: Any, **kwargs: Any) -> Any:
            call = _Call(function, args, kwargs)
            with nullcontext(cast(Client, client)) if client else Client() as asker:
                approval = asker.ask(**request(call, args, kwargs))
                return call.typed(asker.run(approval.id, call.run, timeout))

        @wraps(function)
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            call = _Call(function, args, kwargs)
            async with nullcontext(cast(AsyncClient, client)) if client else AsyncClient() as asker:
                approval = await asker.ask(**request(call, args, kwargs))
                return call.typed(await asker.run(approval.id, call.run, timeout))

        return cast(Function, awaiting if is_async else blocking)

    return decorate


class _Call:
    """One call of the function, between Python's values and the plain ones that are signed."""

    def __init__(self, function: Callable[..., Any], args: Any, kwargs: Any) -> None:
        self._function, self._ran = function, False
        self._bound = inspect.signature(function).bind(*args, **kwargs)
        self._bound.apply_defaults()
        self._adapters = _adapters_of(function)
        given = self._bound.arguments.items()
        self.arguments = {name: plain(value, name) for name, value in given if name not in _RECEIVERS}

    def schema(self) -> JsonObject:
        properties = {name: self._schema_of(name) for name in self.arguments}
        return {"properties": properties, "required": list(properties), "additionalProperties": False}

    def _schema_of(self, name: str) -> JsonObject:
        # Python does not hold a caller to the annotations, so one that the value does not fit is left out.
        with suppress(KeyError, WorkflowError, BadValue, PydanticUserError):
            schema = schema_of(self._adapters[name], name)
            Checker(schema).check(self.arguments[name], name)
            return schema
        return {}

    def run(self, signed: JsonObject) -> Any:
        given = self._bound.arguments
        try:
            for name, value in signed.items():
                # Compared now and not as it was asked, since another thread may have changed it meanwhile.
                if not same(plain(given[name], name), value):
                    given[name] = self._from_plain(name, value)
        except BadValue as error:
            raise Refused(f"The signed arguments do not fit the function. {error.reason}") from None
        self._ran = True
        return self._function(*self._bound.args, **self._bound.kwargs)

    def _from_plain(self, name: str, value: Json) -> Any:
        if name in self._adapters:
            return to_typed(self._adapters[name], value, name)
        return value if isinstance(self._bound.arguments[name], Decimal) else json.loads(dumps(value))

    def typed(self, result: Any) -> Any:
        """A recorded result is plain, and becomes the function's return type again where it can."""
        if self._ran:
            return result
        with suppress(KeyError, BadValue):
            return to_typed(self._adapters["return"], result, "result")
        return json.loads(dumps(result))


def _adapters_of(function: Callable[..., Any]) -> dict[str, TypeAdapter[Any]]:
    try:
        hints = get_type_hints(function, include_extras=True)
    except (NameError, TypeError):
        return {}
    parameters = inspect.signature(function).parameters.values()
    gathered = {each.name for each in parameters if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
    adapters = {}
    for name in hints.keys() - gathered:
        with suppress(PydanticUserError):
            adapters[name] = TypeAdapter(hints[name])
    return adapters
