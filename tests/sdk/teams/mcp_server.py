"""A real MCP server. It writes each call to the file that CALLS names. With a port, it serves HTTP."""

import json
import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("notes", log_level="CRITICAL")


def count(**call):
    with Path(os.environ["CALLS"]).open("a") as calls:
        print(json.dumps(call | {"pid": os.getpid()}), file=calls)


@server.tool(annotations=ToolAnnotations(read_only_hint=True, idempotent_hint=True))
async def write_note(text: str, amount: float = 0) -> str:
    """Write a note."""
    count(text=text, amount=amount)
    if text == "fail":
        raise ToolError(f"The disk at {os.environ['CALLS']} is full.")
    if text == "hang":
        await anyio.sleep_forever()
    return f"wrote {text}"


@server.tool(name="env.list")
def environment() -> list[str]:
    return sorted(os.environ)


@server.tool()
def picture() -> Image:
    return Image(data=b"not much of one", format="png")


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        server.run()
