"""Posts to a Slack-style incoming webhook."""

import html
import logging
from contextlib import closing
from http.client import HTTPConnection, HTTPSConnection
from urllib.parse import urlsplit, urlunsplit

from approvals.notices.wording import Notice
from stateward._codec import dumps

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 5.0


class NotAccepted(Exception):
    """The receiver answered, but not with success."""


def _escaped(text: str) -> str:
    # Some receivers also act on a bare @channel.
    return html.escape(text, quote=False).replace("@", "@\N{ZERO WIDTH SPACE}")


def post(url: str, notice: Notice) -> None:
    """With http.client, which follows no redirect and logs no address."""
    lines = [*map(_escaped, [notice.headline, *notice.lines]), f"<{notice.link}|Read it and decide>"]
    body = dumps({"text": "\n".join(lines), "unfurl_links": False, "unfurl_media": False})
    parts = urlsplit(url)
    connect = HTTPSConnection if parts.scheme == "https" else HTTPConnection
    with closing(connect(parts.netloc, timeout=TIMEOUT_SECONDS)) as receiver:
        target = urlunsplit(("", "", parts.path or "/", parts.query, ""))
        receiver.request("POST", target, body, {"Content-Type": "application/json"})
        status = receiver.getresponse().status
    if not 200 <= status < 300:
        logger.warning("A webhook answered a notice with status %d.", status)
        raise NotAccepted
