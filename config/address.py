"""Reads where the server listens, and who may speak for a client."""

import os
from ipaddress import ip_address, ip_network

from config.errors import SetupError


def listen_host() -> str:
    text = os.environ.get("STATEWARD_HOST", "").strip().strip("[]").lower()
    try:
        return str(ip_address("127.0.0.1" if text in ("", "localhost") else text))
    except ValueError:
        raise SetupError(
            f"STATEWARD_HOST is {text!r}. Set it to an IP address of this machine, or to 0.0.0.0 for all."
        ) from None


def proxies() -> list[str]:
    entries = os.environ.get("STATEWARD_PROXIES", "").replace(",", " ").split() or ["127.0.0.1", "::1"]
    try:
        return [str(ip_network(entry, strict=False)) for entry in entries]
    except ValueError:
        raise SetupError(
            "STATEWARD_PROXIES must list IP addresses or networks, with commas between: 10.0.0.5,10.1.0.0/24"
        ) from None


def is_local(host: str) -> bool:
    """True also for a Unix socket, which libpq writes as a path or leaves out."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host in ("", "localhost") or host.startswith("/")
