"""Tools that a test can watch and hold up from another process, through files in its folder."""

import asyncio
import logging
import os
import time
from pathlib import Path

from planfold import ToolContext, tool


def _note(line):
    with Path("calls.txt").open("a") as calls:
        calls.write(f"{line}\n")


async def _until_opened(gate):
    pause = 0.02
    while not Path(f"{gate}.open").exists():
        await asyncio.sleep(pause := min(pause * 1.2, 0.25))


@tool
async def look(name: str, held: bool = False) -> str:
    """Read something."""
    _note(name)
    logging.getLogger("shop").info("Looking")
    if held:
        await _until_opened(name)
    return name.upper()


@tool(writes=True)
async def pay(name: str, held: bool = False) -> str:
    """Change something, once for each call."""
    _note(name)
    if held:
        await _until_opened(name)
    return f"paid {name}"


@tool(writes=True, idempotent=True)
async def upsert(name: str, context: ToolContext) -> str:
    """Change something, once for each key."""
    _note(f"{name} {context.idempotency_key}")
    await _until_opened(name)
    return "stored"


@tool
def text(size: int) -> str:
    """Make a large result."""
    return os.urandom(size // 2).hex()


@tool
async def crash(gate: str) -> None:
    """End the process, as a fault in a native library does."""
    await _until_opened(gate)
    _note("crash")
    os._exit(70)


@tool
async def block(name: str, seconds: float) -> None:
    """Hold up the event loop, as a careless async tool does."""
    _note(name)
    time.sleep(seconds)
