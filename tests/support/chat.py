"""A customer, using the chat's routes within the test's own process."""

import asyncio
from contextlib import asynccontextmanager

from asgiref.testing import ApplicationCommunicator

from config.asgi import application
from stateward._codec import loads
from tests.support.cast import Api
from tests.support.running import run_to_rest


class EventStream(ApplicationCommunicator):
    async def chunk(self):
        """None once the server has ended the stream."""
        sent = await self.receive_output(20)
        return sent["body"] if sent.get("more_body") else None

    async def until_status(self):
        """Each event as (id, name, data), up to the next status."""
        text = ""
        while "event: status" not in text:
            text += (await self.chunk()).decode()
        frames = [dict(line.split(": ", 1) for line in each.split("\n")) for each in text.split("\n\n")[:-1]]
        return [
            (each.get("id"), each["event"], loads(each["data"].encode())) for each in frames if "data" in each
        ]


class Chat:
    def __init__(self, cast, session, api=None, **options):
        self.session = session
        self.minted = (api or cast.api).post(f"sessions/{session.pk}/customer-token", options).data
        self.api = Api(self.minted["token"])

    def say(self, text, key=""):
        return self._then_run(self.api.post("chat/messages", {"text": text}, **{"Idempotency-Key": key}))

    def answer(self, gate, agreed=True):
        return self._then_run(self.api.post(f"chat/confirmations/{gate}", {"agreed": agreed}))

    def _then_run(self, response):
        run_to_rest(self.session.pk)
        return response

    @asynccontextmanager
    async def stream(self, after=""):
        named = {"host": "localhost", "authorization": f"Bearer {self.api.secret}", "last-event-id": after}
        headers = [(name.encode(), value.encode()) for name, value in named.items()]
        scope = {"type": "http", "method": "GET", "path": "/api/v1/chat/events", "headers": headers}
        stream = EventStream(application, scope)
        await stream.send_input({"type": "http.request"})
        stream.status = (await stream.receive_output(20))["status"]
        try:
            yield stream
        finally:
            await stream.send_input({"type": "http.disconnect"})
            await stream.wait(20)

    def events(self, after=""):
        async def read():
            async with self.stream(after) as stream:
                return await stream.until_status()

        return asyncio.run(read())

    def seen(self, name):
        return [data for _, each, data in self.events() if each == name]
