import os
from importlib import import_module

from channels.routing import ProtocolTypeRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")

_django = get_asgi_application()
# These import models, so Django must be set up first.
_pages = import_module("console.bodies").within_size(_django)
application = ProtocolTypeRouter({"http": _pages, "websocket": import_module("console.sockets").application})
