"""Numbered pages for the console's lists. Nothing is counted, so a long list costs no more than a short one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import Model, QuerySet

from accounts.api import query_number

ROWS_ON_A_PAGE = 50

Row = TypeVar("Row", bound=Model)


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    number: int
    previous: int | None
    following: int | None


def numbered_page(rows: QuerySet[Row], query: Mapping[str, Any]) -> Page[Row]:
    number = query_number(query, "page", 1, least=1)
    start = (number - 1) * ROWS_ON_A_PAGE
    found = list(rows[start : start + ROWS_ON_A_PAGE + 1])
    following = number + 1 if len(found) > ROWS_ON_A_PAGE else None
    return Page(found[:ROWS_ON_A_PAGE], number, number - 1 or None, following)
