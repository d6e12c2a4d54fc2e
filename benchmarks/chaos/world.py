"""The world outside the product: a model, an order book, a bank and a post room."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from threading import Lock, Thread
from typing import Any, Self

from benchmarks.chaos.journal import Call, Journal
from benchmarks.chaos.parts import HOST

RECEIPT = r"receipt-\d+"
_ANSWER_SECONDS = 0.1


@dataclass(frozen=True)
class Request:
    service: str
    order: int
    key: str
    cents: int
    pid: int


class World(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, journal: Journal) -> None:
        super().__init__((HOST, 0), _Handler)
        self.intercept: Callable[[Request], bool] = lambda request: True
        """Sees each request first, while its worker waits. False loses the request on its way."""
        self._journal, self._numbers, self._lock = journal, count(1), Lock()

    def __enter__(self) -> Self:
        Thread(target=self.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def answer(self, request: Request) -> str:
        with self._lock:
            paid_under = {call.key for call in self._journal.effects(request.order, "pay")}
            acts = request.service == "post" or (request.service == "pay" and request.key not in paid_under)
            receipt = f"receipt-{next(self._numbers)}"
            self._journal.called(
                Call(request.order, request.service, request.key, request.cents, receipt, acts)
            )
        return receipt


class _Handler(BaseHTTPRequestHandler):
    server: World

    def handle(self) -> None:
        with suppress(ConnectionError):  # its worker was killed
            super().handle()

    def do_POST(self) -> None:
        try:
            request = Request(**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        except (TypeError, ValueError):
            return  # its worker was killed in the middle of sending
        if self.server.intercept(request):
            receipt = self.server.answer(request).encode()
            time.sleep(_ANSWER_SECONDS)
            self.send_response(200)
            self.send_header("Content-Length", str(len(receipt)))
            self.end_headers()
            self.wfile.write(receipt)

    def log_message(self, *_: Any) -> None:
        pass
