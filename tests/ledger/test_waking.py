from threading import Event
from types import SimpleNamespace

from ledger import waking
from tests.support.processes import eventually


def test_a_broker_that_failed_is_left_to_one_thread_until_it_answers(monkeypatch):
    tried, back = [], Event()

    def send_task(task, arguments, **options):
        tried.append(arguments[0])
        if not back.is_set():
            raise TimeoutError

    eventually(lambda: not waking._down.is_set())  # after another test's outage
    monkeypatch.setattr(waking, "current_app", SimpleNamespace(send_task=send_task))
    try:
        for number in range(20):
            waking._send("task", (number,))
        assert set(tried) == {0}
    finally:
        back.set()
    eventually(lambda: waking._send("task", ("later",)) or "later" in tried)
