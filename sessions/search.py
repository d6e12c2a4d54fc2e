"""Finds any part of a text without reading every row, by an index of its runs of three letters.

A trigger adds an entry for each session and gate. A chore indexes the entries later, so no commit waits for that.
"""

from collections.abc import Sequence
from typing import Any, Literal

from django.db import connection
from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from ledger.chores import register_chore

# Past this many matches, a list that is read in its own order fills a page sooner.
MOST_CANDIDATES = 1_000
_INDEX_SECONDS = 5
_BATCH = 500
_RUN = 3

# Mixed with the tenant and the kind, so that a search never wades through another's entries.
_GRAMS = f"""ARRAY(
    SELECT DISTINCT hashtext(substr({{text}}, place, {_RUN})) # hashtext({{scope}})
    FROM {{source}} generate_series(1, length({{text}}) - {_RUN - 1}) place
)"""
_INDEX = f"""
UPDATE agent_sessions_searchentry
SET grams = {_GRAMS.format(text="text", scope="tenant_id || kind", source="")}
WHERE id = ANY(ARRAY(
    SELECT id FROM agent_sessions_searchentry WHERE grams IS NULL
    ORDER BY tenant_id LIMIT {_BATCH} FOR UPDATE SKIP LOCKED
))
"""
_WANTED = _GRAMS.format(text="upper(term)", scope="%(scope)s", source="unnest(%(terms)s::text[]) term,")
_MATCHING = """
SELECT id::text FROM agent_sessions_searchentry WHERE tenant_id = %(tenant)s AND kind = %(kind)s
    AND NOT EXISTS (SELECT FROM unnest(%(terms)s::text[]) term WHERE strpos(text, upper(term)) = 0)
"""
_FIND = f"{_MATCHING} AND grams IS NULL UNION ALL {_MATCHING} AND grams @> {_WANTED} LIMIT %(most)s"


def index_new_entries() -> None:
    with connection.cursor() as cursor:
        cursor.execute(_INDEX)
        while cursor.rowcount == _BATCH:
            cursor.execute(_INDEX)


def candidates(
    tenant: object, kind: Literal["session", "gate"], terms: Sequence[str], *named: QuerySet[Any, Any]
) -> Q:
    """Narrows a list to the rows whose text holds every term, and those whose ids `named` gives.

    It may let every row through, so the caller must apply its own condition as well.
    """
    if all(len(term) < _RUN for term in terms):
        return Q()
    most = MOST_CANDIDATES + 1
    wanted = {
        "tenant": str(tenant),
        "kind": kind,
        "scope": f"{tenant}{kind}",
        "terms": [*terms],
        "most": most,
    }
    with connection.cursor() as cursor:
        cursor.execute(_FIND, wanted)  # type: ignore[arg-type]
        ids = [found for (found,) in cursor.fetchall()]
    ids += [str(found) for rows in named for found in rows[:most]]
    if len(ids) > MOST_CANDIDATES:
        return Q()
    # As one value: Django and the planner are both slow over a long list.
    return Q(pk__in=RawSQL("SELECT unnest(%s::uuid[])", [f"{{{','.join(ids)}}}"]))


def register() -> None:
    register_chore(index_new_entries, _INDEX_SECONDS)
