"""The Celery app. A message only wakes a worker: PostgreSQL knows what work is due."""

from celery import Celery
from celery.signals import task_postrun
from django.apps import apps
from django.db import connections
from kombu import Queue

QUEUE = "stateward"

# Celery's Django fixup puts the current folder first on sys.path, where it could shadow our packages.
app = Celery("stateward", fixups=[])
app.conf.update(
    broker_url="pgmq://unused.invalid",  # The transport connects to settings.DATABASE_URL.
    broker_transport="config.broker:Transport",
    broker_transport_options={
        "init_extension": False,
        "use_notify": True,
        "wait_time_seconds": 0,
        "notify_throttle_interval_ms": 0,
        "polling_interval": 0.2,
        # How soon a message comes back that a dead worker had fetched but not begun.
        "visibility_timeout": 5,
    },
    broker_pool_limit=4,
    broker_connection_retry_on_startup=True,
    # Declaring recreates a trigger and so locks the queue. prepare_database() does it, once.
    task_queues=[Queue(QUEUE, no_declare=True)],
    task_default_queue=QUEUE,
    task_serializer="json",
    accept_content=["json"],
    task_ignore_result=True,
    worker_pool="threads",
    worker_prefetch_multiplier=4,
    worker_enable_remote_control=False,
    worker_send_task_events=False,
)
app.autodiscover_tasks(lambda: [config.name for config in apps.get_app_configs()])


@task_postrun.connect
def return_connections(**_: object) -> None:
    """There are more threads than pooled connections, so an idle thread may not keep one."""
    connections.close_all()
