"""The tenant that an installation starts with, and how commands choose a tenant."""

from argparse import ArgumentParser

from django.core.management import CommandError

from accounts.actions import create_tenant
from accounts.models import Member
from ledger.models import Tenant

FIRST_TENANT = "default"


def ensure_first_tenant() -> None:
    if not Tenant.objects.exists():
        create_tenant(FIRST_TENANT, "Stateward")


def nobody_can_sign_in() -> bool:
    return not Member.objects.exclude(user=None).exists()


def add_tenant_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--tenant", default=FIRST_TENANT, help="the tenant's short name (default: %(default)s)"
    )


def chosen_tenant(slug: str) -> Tenant:
    if tenant := Tenant.objects.filter(slug=slug).first():
        return tenant
    known = ", ".join(Tenant.objects.order_by("slug").values_list("slug", flat=True)[:20])
    raise CommandError(f"There is no tenant {slug!r}. There are: {known}.", returncode=2)
