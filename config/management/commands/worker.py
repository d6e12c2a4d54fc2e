import sys
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from agents.providers.startup import load_model
from agents.upkeep import upkeep
from config.celery import app
from config.lifeline import Lifeline
from console.processes import worker_presence
from sessions.versions import check_versions


class Command(BaseCommand):
    help = "Run a worker, which carries out the sessions' steps."
    requires_system_checks = ()

    def handle(self, *args: Any, **options: Any) -> None:
        lifeline = Lifeline()
        check_versions()
        load_model()

        def on_ready(consumer: object) -> None:
            lifeline.report_ready()

        with worker_presence(), upkeep():
            # The worker without Celery's command line, which would take over signals, logging and stdout.
            worker = app.WorkController(
                concurrency=settings.STATEWARD_WORKER_THREADS,
                without_gossip=True,
                without_mingle=True,
                without_heartbeat=True,
                ready_callback=on_ready,
            )
            worker.start()
        sys.exit(worker.exitcode)
