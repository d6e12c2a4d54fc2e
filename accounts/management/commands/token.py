from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from accounts.actions import issue_token, revoke_token
from accounts.models import ApiToken, Scope
from accounts.setup import add_tenant_option, chosen_tenant
from stateward import RuleViolation


class Command(BaseCommand):
    help = "Print a new API token. Only its hash is kept, so it is shown once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        scopes = "; ".join(f"{scope}: {scope.label}" for scope in Scope)
        parser.add_argument("--name", default="API token", help="what the timeline calls its holder")
        parser.add_argument("--scopes", default="read,write,settle", help=f"{scopes} (default: %(default)s)")
        parser.add_argument("--list", action="store_true", help="list the tokens in use instead")
        parser.add_argument("--revoke", metavar="ID", help="revoke a token instead, by its id from --list")
        add_tenant_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        tenant = chosen_tenant(options["tenant"])
        in_use = {str(token.id): token for token in ApiToken.objects.filter(tenant=tenant, revoked_at=None)}
        if options["list"]:
            for token in sorted(in_use.values(), key=lambda token: token.issued_at):
                self.stdout.write(
                    f"{token.id}  {token.issued_at:%Y-%m-%d}  {','.join(token.scopes)}  {token.name}"
                )
        elif options["revoke"]:
            if options["revoke"] not in in_use:
                raise CommandError("No token in use has that id. See --list.", returncode=2)
            revoke_token(in_use[options["revoke"]])
        else:
            scopes = [scope.strip().lower() for scope in options["scopes"].split(",")]
            try:
                self.stdout.write(issue_token(tenant, options["name"], scopes)[1])
            except RuleViolation as violation:
                raise CommandError(violation.reason, returncode=2) from None
