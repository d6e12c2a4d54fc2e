"""A `SecretStr` never enters the ledger. Its place is taken by a reference into a vault."""

import json
from collections.abc import Callable
from typing import Protocol
from urllib.parse import quote, quote_plus

from pydantic import SecretStr

from stateward._codec import Json, JsonObject, printable
from stateward._errors import BadValue

REFERENCE = "$secret"
MASK = "[secret]"
SCHEMA: JsonObject = {"format": "secret", "required": [REFERENCE], "type": "object"}
LONGEST_SECRET = 16_384


class Vault(Protocol):
    """One session's secrets."""

    def keep(self, secret: str) -> str:
        """Store a secret and name it. The same secret gets the same name, so rewriting it is no change."""

    def fetch(self, reference: str) -> str: ...


def is_reference(value: Json) -> bool:
    return isinstance(value, dict) and REFERENCE in value


def _replaced(value: Json, swap: Callable[[Json], Json], rename: Callable[[str], str] = str) -> Json:
    if isinstance(value, list):
        return [_replaced(item, swap, rename) for item in value]
    if isinstance(value, dict) and not is_reference(value):
        return {rename(key): _replaced(item, swap, rename) for key, item in value.items()}
    return swap(value)


def conceal(value: Json, vault: Vault | None, where: str) -> Json:
    """For every value that comes from outside. Without a vault, it may hold no secret."""

    def swap(item: Json) -> Json:
        if is_reference(item) or (isinstance(item, SecretStr) and vault is None):
            raise BadValue(f"{where} may not hold a secret, or the key {REFERENCE!r}.")
        if not isinstance(item, SecretStr) or vault is None:
            return item
        secret = item.get_secret_value()
        if len(secret) > LONGEST_SECRET or printable(secret) != secret:
            raise BadValue(f"A secret in {where} is not text of {LONGEST_SECRET:,} characters or fewer.")
        return {REFERENCE: vault.keep(secret)}

    return _replaced(value, swap)


def masked(value: Json) -> Json:
    return _replaced(value, lambda item: MASK if is_reference(item) else item)


class Disclosure:
    """The secrets that one tool call was given, so that none can come back in its result or its error."""

    def __init__(self, vault: Vault) -> None:
        self._vault = vault
        self._secrets: list[str] = []

    def reveal(self, value: Json) -> Json:
        def swap(item: Json) -> Json:
            if not is_reference(item):
                return item
            self._secrets.append(self._vault.fetch(item[REFERENCE]))
            return SecretStr(self._secrets[-1])

        return _replaced(value, swap)

    def scrub(self, value: Json) -> Json:
        def swap(item: Json) -> Json:
            for spelling in spellings if isinstance(item, str) else ():
                item = item.replace(spelling, MASK)
            return item

        # Longest first, so that a secret which begins with another leaves no tail.
        spellings = sorted(
            {each for secret in self._secrets if secret for each in _spellings(secret)},
            key=lambda each: (-len(each), each),
        )
        return _replaced(value, swap, swap) if spellings else value


def _spellings(secret: str) -> tuple[str, ...]:
    """As errors tend to quote one: in a repr, in JSON or in a URL."""
    return secret, repr(secret)[1:-1], json.dumps(secret)[1:-1], quote(secret), quote_plus(secret)


def schema_has_secret(schema: Json) -> bool:
    if isinstance(schema, dict):
        return schema.get("format") == "secret" or any(map(schema_has_secret, schema.values()))
    return isinstance(schema, list) and any(map(schema_has_secret, schema))
