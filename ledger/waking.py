"""Waking a worker. The work is already in PostgreSQL, so a lost message costs time and nothing else."""

import logging
from functools import partial

from celery import current_app
from django.db import transaction

logger = logging.getLogger(__name__)


def wake(task: str, *arguments: str | int) -> None:
    transaction.on_commit(partial(_send, task, arguments))


def _send(task: str, arguments: tuple[str | int, ...]) -> None:
    try:
        current_app.send_task(task, arguments, retry=False, ignore_result=True)
    except Exception as error:
        logger.warning("Could not wake a worker (%s). The sweeper will find the work.", type(error).__name__)
