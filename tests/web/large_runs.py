"""Plans of many steps, for the tests and the benchmark. The step with `n` of 123 fails."""

import asyncio

from planfold import ToolError, tool
from tests.web.driving import call, plan


@tool
async def square(n: int, seconds: float = 0) -> int:
    """Square a number."""
    await asyncio.sleep(seconds)
    if n == 123:
        raise ToolError("This row is malformed.")
    return n * n


def stages(size, width=100, seconds=0):
    """Each step waits for the one `width` before it."""
    after = [[f"s{n - width}"] if n >= width else [] for n in range(size)]
    steps = (call(f"s{n}", "square", n=n, seconds=seconds) for n in range(size))
    return plan(*(one | {"depends_on": ids} for one, ids in zip(steps, after, strict=True)))


def loop(size, seconds=0):
    body = [call("row", "square", n="${item}", seconds=seconds)]
    return plan({"id": "each", "kind": "loop", "over": list(range(size)), "steps": body})
