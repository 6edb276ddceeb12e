"""Waiting for something that another process does."""

import asyncio
from inspect import isawaitable
from time import monotonic


async def until(condition, *, timeout=60.0):
    """Call `condition`, which may be async, until it gives something true, and return that."""
    deadline = monotonic() + timeout
    while True:
        found = condition()
        if found := await found if isawaitable(found) else found:
            return found
        if monotonic() > deadline:
            code = condition.__code__
            raise TimeoutError(f"Waited {timeout:g} s at {code.co_filename}:{code.co_firstlineno}.")
        await asyncio.sleep(0.01)
