"""A wait for a condition, with no guess at how long it takes."""

import asyncio
import inspect
import time


async def until(condition, seconds=45):
    """Return the first true value of `condition()`, which may be async."""
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never came true"
        await asyncio.sleep(0.01)
