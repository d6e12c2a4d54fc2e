import re
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import IntegrityError

from accounts.actions import create_tenant
from ledger.models import Tenant
from stateward import RuleViolation

_SHORT_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,49}")


class Command(BaseCommand):
    help = "Add a tenant, with members, sessions and a record of its own, or list the tenants."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "short_name", nargs="?", metavar="SHORT_NAME", help="for --tenant; leave it out for the list"
        )
        parser.add_argument("--name", help="its name in the record (default: the short name)")

    def handle(self, *args: Any, **options: Any) -> None:
        short_name, name = options["short_name"], options["name"]
        if short_name is None and name is None:
            for tenant in Tenant.objects.order_by("slug"):
                self.stdout.write(f"{tenant.id}  {tenant.slug}  {tenant.name}")
            return
        if not _SHORT_NAME.fullmatch(short_name or ""):
            raise CommandError(
                "Give a short name of up to 50 lower-case letters, digits, - and _, such as acme.",
                returncode=2,
            )
        try:
            create_tenant(short_name, name or short_name)
        except IntegrityError:
            raise CommandError(f"There is already a tenant {short_name!r}.", returncode=2) from None
        except RuleViolation as violation:
            raise CommandError(violation.reason, returncode=2) from None
        self.stdout.write(
            f"Added {short_name}. Make its first admin with: "
            f"stateward-server member NAME --roles admin --tenant {short_name}"
        )
