"""The tools that the overhead and throughput benchmarks give to a service."""

import asyncio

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
