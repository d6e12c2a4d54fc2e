"""What a step does, whoever runs it."""

import asyncio
import secrets
import time

VALUE_BYTES = 300


def new_value(wait: float = 0) -> str:
    """Random text, which PostgreSQL's compression cannot shorten."""
    if wait:
        time.sleep(wait)
    return secrets.token_urlsafe(VALUE_BYTES * 3 // 4)


async def awaited_value(wait: float = 0) -> str:
    if wait:
        await asyncio.sleep(wait)
    return new_value()
