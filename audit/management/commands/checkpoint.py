from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from accounts.setup import add_tenant_option, chosen_tenant
from audit.sealing.sealer import seal
from audit.sealing.status import public_log_key
from stateward import RuleViolation


class Command(BaseCommand):
    help = "Seal a tenant's record and print its checkpoint, for `stateward verify --since`."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--key", action="store_true", help="print the log's key instead, for --trust")
        add_tenant_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        tenant = str(chosen_tenant(options["tenant"]).id)
        try:
            self.stdout.write(public_log_key(tenant) if options["key"] else str(seal(tenant)))
        except RuleViolation as violation:
            raise CommandError(violation.reason) from None
