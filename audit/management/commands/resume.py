from argparse import ArgumentParser
from typing import Any
from uuid import UUID

from django.core.management import BaseCommand, CommandError

from accounts.setup import add_tenant_option, chosen_tenant
from audit.backups.settling import describe_unsettled, resume, unsettled


class Command(BaseCommand):
    help = "List the sessions that a restore paused and what to check for each, or let them go on."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("sessions", nargs="*", type=UUID, metavar="ID", help="the sessions to resume")
        parser.add_argument("--all", action="store_true", help="resume every one of them")
        add_tenant_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        tenant, named = chosen_tenant(options["tenant"]), set(map(str, options["sessions"]))
        if named and options["all"]:
            raise CommandError("Give either ids or --all.", returncode=2)
        if not (named or options["all"]):
            for line in describe_unsettled(tenant) or ["No session is paused by a restore."]:
                self.stdout.write(line)
            return
        paused = {each.session for each in unsettled(str(tenant.id))}
        if others := sorted(named - paused):
            raise CommandError(f"No restore holds a session {others[0]}. Nothing was resumed.", returncode=2)
        resumed = sum(resume(str(tenant.id), session) for session in named or paused)
        self.stdout.write(
            f"Resumed: {resumed:,}. Still paused by the restore: {len(paused - (named or paused)):,}."
        )
