from celery import shared_task

from ledger import outbox


@shared_task(name=outbox.DELIVER_TASK)
def deliver(message_id: int, attempts: int) -> None:
    outbox.deliver(message_id, attempts)
