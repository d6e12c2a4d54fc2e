from celery import shared_task

from agents.driver import run_branch
from sessions.work import RUN_TASK


@shared_task(name=RUN_TASK)
def run(session: str, branch: str, manifest: str, tenant: str) -> None:
    run_branch(session, branch, manifest, tenant)
