"""A worker's two background threads. Every worker runs both, so neither is a single point of failure."""

import logging
import time
from collections.abc import Callable
from threading import Thread

from django.conf import settings
from django.db import connection

from agents.heartbeat import heartbeat
from ledger import outbox
from sessions import work

logger = logging.getLogger(__name__)

SWEEP_SECONDS = 0.25
_SECONDS_AFTER_A_FAILURE = 1


def sweep() -> None:
    work.wake_overdue()
    outbox.wake_overdue()


def start_upkeep() -> None:
    for job, seconds in ((sweep, SWEEP_SECONDS), (heartbeat.beat, settings.STATEWARD_LEASE_SECONDS / 4)):
        Thread(target=_repeat, args=(job, seconds), name=job.__name__, daemon=True).start()


def _repeat(job: Callable[[], None], seconds: float) -> None:
    while True:
        try:
            job()
        except Exception as error:
            logger.warning("The worker's %s failed (%r), and will be tried again.", job.__name__, error)
            time.sleep(_SECONDS_AFTER_A_FAILURE)
        finally:
            connection.close()
        time.sleep(seconds)
