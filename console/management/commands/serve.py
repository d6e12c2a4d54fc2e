from typing import Any

from django.core.management import BaseCommand

from accounts.setup import nobody_can_sign_in
from console.processes import serve


class Command(BaseCommand):
    help = "Run the console, the API and a worker, until Ctrl-C."

    def handle(self, *args: Any, **options: Any) -> None:
        serve(self._announce)

    def _announce(self, url: str) -> None:
        self.stdout.write(f"Stateward is running at {url} (Ctrl-C stops it)")
        if nobody_can_sign_in():
            self.stdout.write("Make the first admin with: stateward-server member NAME --roles admin")
