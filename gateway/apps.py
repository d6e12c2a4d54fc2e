from importlib import import_module

from django.apps import AppConfig


class GatewayConfig(AppConfig):
    name = "gateway"

    def ready(self) -> None:
        import_module("gateway.projection").register()
        import_module("gateway.timers").register()
