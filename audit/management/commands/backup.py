import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand

from audit.backups.taking import take_backup
from audit.files import whole_file


class Command(BaseCommand):
    help = "Write the database, the artifacts and the keys to one file, while the server runs."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--output", required=True, type=Path, metavar="FILE", help="the ZIP file to write"
        )
        parser.add_argument("--without-keys", action="store_true", help="if you keep the keys elsewhere")
        parser.add_argument(
            "--without-artifacts", action="store_true", help="if their bucket has its own backups"
        )

    def handle(self, *args: Any, **options: Any) -> None:
        output, keys = options["output"], not options["without_keys"]
        with whole_file(output) as file:
            taken = take_backup(file, keys=keys, artifacts=not options["without_artifacts"])
        holds = "personal data and private keys" if keys else "personal data"
        self.stdout.write(
            f"Wrote {output.stat().st_size:,} bytes to {output}, as of {taken.contents.taken_at:%Y-%m-%d %H:%M:%S} "
            f"UTC. It holds {holds}, and is not encrypted."
        )
        if taken.warnings:
            self.stderr.write("\n".join(taken.warnings))
            sys.exit(1)
