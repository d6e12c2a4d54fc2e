"""Opens the console's sockets as a browser would, but within the test's own process."""

import asyncio
import json
from contextlib import asynccontextmanager

from asgiref.testing import ApplicationCommunicator

from config.asgi import application

ORIGIN = "http://localhost:8000"


class Socket(ApplicationCommunicator):
    accepted = False

    async def message(self, wanted):
        while not wanted(message := json.loads((await self.receive_output(20))["text"])):
            pass
        return message

    async def notice(self):
        return await self.message(lambda message: "count" not in message)


def cookie_of(person):
    return f"sessionid={person.client.cookies['sessionid'].value}"


@asynccontextmanager
async def opened(path, cookie, origin=ORIGIN):
    named = {"host": "localhost:8000", "cookie": cookie, "origin": origin}
    headers = [(name.encode(), value.encode()) for name, value in named.items() if value]
    path, _, query = path.partition("?")
    scope = {"type": "websocket", "path": path, "query_string": query.encode(), "headers": headers}
    socket = Socket(application, scope)
    await socket.send_input({"type": "websocket.connect"})
    socket.accepted = (await socket.receive_output(20))["type"] == "websocket.accept"
    try:
        yield socket
    finally:
        await socket.send_input({"type": "websocket.disconnect", "code": 1000})
        await socket.wait(20)


def is_accepted(path, cookie, origin=ORIGIN):
    async def attempt():
        async with opened(path, cookie, origin) as socket:
            return socket.accepted

    return asyncio.run(attempt())
