"""Reading the console's pages through Django's test client."""

from html import unescape

from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.utils.html import strip_tags

FRAGMENT = {"HX-Request": "true"}


def stranger(**options):
    return Client(HTTP_HOST="localhost", **options)


def words(response):
    """What a person would read, without the statement and the raw JSON that a page also carries."""
    html = response.text
    for opening, closing in (("<script", "</script>"), ('<details class="raw"', "</details>")):
        first, *rest = html.split(opening)
        html = first + "".join(part.partition(closing)[2] for part in rest)
    return " ".join(unescape(strip_tags(html.replace("</t", " </t"))).split())


def queries_for(person, path):
    person.client.get(path)  # fills the caches that last as long as the process
    with CaptureQueriesContext(connection) as queries:
        assert person.client.get(path).status_code == 200
    return len(queries)
