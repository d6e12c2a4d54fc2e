from typing import Any

from django.core.management import BaseCommand

from console.processes import serve


class Command(BaseCommand):
    help = "Run the console, the API and a worker, until Ctrl-C."

    def handle(self, *args: Any, **options: Any) -> None:
        serve(lambda url: self.stdout.write(f"Stateward is running at {url} (Ctrl-C stops it)"))
