from typing import Any

from django.core.management import BaseCommand, CommandError
from tqdm import tqdm

from ledger.models import Stream
from ledger.rebuilding import rebuild_stream
from stateward import RuleViolation


class Command(BaseCommand):
    help = "Rebuild every projection (members, sessions, gates, work, snapshots) from the events."

    def handle(self, *args: Any, **options: Any) -> None:
        streams = [str(stream) for stream in Stream.objects.values_list("id", flat=True)]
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
