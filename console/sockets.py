"""Routes every WebSocket, once it is known who opened it."""

from typing import Any

from channels.auth import AuthMiddlewareStack
from channels.routing import URLRouter
from django.urls import re_path

from sessions.sockets import LedgerSocket
from sessions.urls import socket_patterns

# Without a last route that refuses, Channels would log an unknown address as a crash.
_refuse: Any = LedgerSocket.as_asgi()
routes: list[Any] = [*socket_patterns, re_path("", _refuse)]
application = AuthMiddlewareStack(URLRouter(routes))
