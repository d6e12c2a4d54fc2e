from audit.models import holds, log, trail

__all__ = ["holds", "log", "trail"]
