import os
import tempfile
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from tqdm import tqdm

from accounts.setup import add_tenant_option, chosen_tenant
from audit.export import export_tenant
from ledger.models import Stream
from sessions.governor import governor_of


class Command(BaseCommand):
    help = "Write a tenant's record to a file that `stateward verify` can check offline."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--output", required=True, type=Path, metavar="FILE", help="the file to write")
        add_tenant_option(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        tenant, output = chosen_tenant(options["tenant"]), options["output"]
        if output.exists() and not output.is_file():
            raise CommandError(f"Cannot write {output}: it is not an ordinary file.", returncode=2)
        total = Stream.objects.filter(tenant=tenant).count() - 1
        try:
            # An earlier export stays whole until this one is.
            with tempfile.TemporaryDirectory(dir=output.parent, prefix=".export-") as folder:
                draft = Path(folder, "draft")
                draft.touch(mode=0o600)
                with draft.open("wb") as file, tqdm(total=total, delay=1, leave=False, disable=None) as bar:
                    sessions = export_tenant(tenant, file, bar.update)
                    file.flush()
                    os.fsync(file.fileno())
                draft.replace(output)
        except OSError as error:
            raise CommandError(f"Cannot write {output}: {error.strerror}.", returncode=2) from None
        key = governor_of(str(tenant.id)).key.id
        self.stdout.write(f"Wrote {sessions:,} sessions to {output}, signed by the Governor key {key}.")
