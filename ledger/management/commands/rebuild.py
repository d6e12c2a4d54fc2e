from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from tqdm import tqdm

from ledger.models import Stream
from ledger.rebuilding import rebuild_stream
from stateward import RuleViolation


class Command(BaseCommand):
    help = "Rebuild every projection (members, sessions, gates, work, snapshots) from the events."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--tenant", help="one tenant's short name (default: all of them)")

    def handle(self, *args: Any, **options: Any) -> None:
        chosen = (
            Stream.objects.filter(tenant__slug=options["tenant"])
            if options["tenant"]
            else Stream.objects.all()
        )
        streams = [str(stream) for stream in chosen.values_list("id", flat=True)]
        if not streams:
            raise CommandError(f"There is no tenant {options['tenant']!r}.", returncode=2)
        failed = 0
        for stream in tqdm(streams, unit="stream", delay=1, leave=False, disable=None):
            try:
                rebuild_stream(stream)
            except RuleViolation as violation:
                failed += 1
                self.stderr.write(f"Stream {stream} was left as it was: {violation}")
        self.stdout.write(f"Rebuilt the projections of {len(streams) - failed:,} streams.")
        if failed:
            raise CommandError(f"{failed:,} streams could not be read.")
