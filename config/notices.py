"""Reads where notices go. No error here repeats a webhook's address, which is a secret."""

import os
from urllib.parse import urlsplit

from config.errors import SetupError


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return usable and text.isascii() and text.isprintable() and " " not in text and not parts.username


def public_url(default: str) -> str:
    url = os.environ.get("STATEWARD_PUBLIC_URL", "").strip().rstrip("/") or default
    if not _is_web_address(url):
        raise SetupError("STATEWARD_PUBLIC_URL must be an address such as https://stateward.example.com")
    return url


def webhooks() -> dict[str, str]:
    """By the tenant's short name."""
    found = {}
    for number, entry in enumerate(os.environ.get("STATEWARD_NOTICE_WEBHOOKS", "").split(), 1):
        tenant, _, url = entry.partition("=")
        if not (tenant and _is_web_address(url)):
            raise SetupError(
                f"Entry {number} of STATEWARD_NOTICE_WEBHOOKS is not TENANT=URL. "
                "Write default=https://hooks.example.com/abc, with spaces between tenants."
            )
        found[tenant] = url
    return found


def choice(name: str, *choices: str) -> str:
    """The first is the default."""
    chosen = os.environ.get(name, "").strip().lower() or choices[0]
    if chosen not in choices:
        raise SetupError(f"{name} is {chosen!r}. Set it to one of: {', '.join(choices)}.")
    return chosen


def sender(*, needed: bool) -> str:
    address = os.environ.get("STATEWARD_MAIL_FROM", "").strip()
    if needed and not ("@" in address and address.isprintable()):
        raise SetupError("STATEWARD_SMTP_HOST is set, so set STATEWARD_MAIL_FROM to the sender's address.")
    return address
