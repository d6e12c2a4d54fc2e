"""Fills the first tenant with fictional people and sessions."""

import secrets

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError
from django.db import transaction

from accounts.actions import add_member, internal_token
from accounts.models import Member, Role
from approvals.models import Gate, GateStatus
from ledger.keyfiles import private_file
from ledger.models import Tenant
from sessions.actions import start_session
from sessions.registry import configured_workflows
from stateward._codec import JsonObject

PEOPLE = {
    Role.SUPERVISOR: "Sam Supervisor",
    Role.SUPPORT: "Sue Support",
    Role.ADMIN: "Adi Admin",
    Role.AUDITOR: "Audrey Auditor",
}
SESSIONS: list[tuple[str, str, JsonObject]] = [
    ("refund", "Ben Sample", {"message": "The cable on INV-1002 stopped working after a week."}),
    ("refund", "Ada Example", {"message": "My desk arrived with a cracked top. It is on INV-1001."}),
    (
        "refund",
        "Cleo Placeholder",
        {"message": "I sent the espresso machine back (INV-1003). Where is my money?"},
    ),
    ("refund", "Dev Specimen", {"message": "Hello, I would like a refund for a chair."}),
    ("closure", "Eve Fictional", {"account": "ACC-2001"}),
]


def demo_password() -> str:
    """Random for each installation, and the same each time."""
    return private_file(
        settings.STATEWARD_HOME / "demo_password", lambda: secrets.token_hex(6).encode()
    ).decode()


@transaction.atomic
def add_people(tenant: Tenant) -> None:
    members = Member.objects.filter(tenant=tenant).exclude(user=None)
    known = set(members.filter(name__in=PEOPLE.values()).values_list("user__username", flat=True))
    if not known and (members.exists() or User.objects.filter(username__in=Role.values).exists()):
        raise CommandError(
            "This installation has real members, and the demo's accounts could sign their gates. "
            "Set STATEWARD_HOME to another folder for the demo.",
            returncode=2,
        )
    for role, name in PEOPLE.items():
        if role not in known:
            add_member(
                tenant,
                name,
                [role.value],
                user=User.objects.create_user(role.value, password=demo_password()),
            )


def start_sessions(tenant: Tenant) -> None:
    """Start the demo's sessions, unless those of the last run still wait in the inbox."""
    if Gate.objects.filter(
        tenant=tenant, status=GateStatus.OPEN, stream__session__workflow="refund"
    ).exists():
        return
    shop = internal_token(tenant, "Demo shop")
    workflows = {workflow.name: workflow for workflow in configured_workflows().values()}
    for name, customer, inputs in SESSIONS:
        start_session(
            tenant.id,
            workflows[name],
            actor=shop.actor,
            inputs=inputs,
            subjects=[customer],
            reference=customer,
        )
