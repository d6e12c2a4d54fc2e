import os
from importlib import import_module

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

_pages = get_asgi_application()
# The sockets import models, so Django must be set up first.
application = ProtocolTypeRouter({"http": _pages, "websocket": import_module("console.sockets").application})
