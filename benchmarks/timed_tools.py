"""The tools that the benchmarks of speed give to a service."""

import asyncio
import time

from planfold import tool


@tool
async def pause(seconds: float) -> float:
    """Take this long."""
    await asyncio.sleep(seconds)
    return seconds


@tool
async def notes(number: int) -> dict:
    """Give 2 KB at once."""
    return {"value": number, "notes": f"{number:8}" * 256}


@tool
async def text(size: int) -> str:
    """Give this many letters."""
    return "x" * size


@tool
async def length(text: str) -> int:
    """Count the letters."""
    return len(text)


@tool
def rows(megabytes: int) -> list:
    """Give a table of this size."""
    return [{"id": n, "name": f"{n:>70}", "paid": 1.5} for n in range(megabytes * 10_000)]


@tool
def trickle(seconds: int):
    """Give a number each second."""
    for number in range(seconds):
        time.sleep(1)
        yield number


@tool
def hang() -> None:
    """Give nothing for an hour."""
    time.sleep(3600)


@tool(writes=True)
async def pay(number: int) -> int:
    """Wait for approval."""
    return number
