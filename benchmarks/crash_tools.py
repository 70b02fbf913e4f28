"""The tools of `crash.py`. Each call leaves a line in a ledger that no kill can take back."""

import asyncio
import json
import random
import time
from pathlib import Path

from planfold import ToolContext, ToolError, tool


def _note(line):
    with Path("ledger.jsonl").open("a") as ledger:
        ledger.write(json.dumps(line) + "\n")


async def _act(name, args, context):
    """Take some time on both sides of the effect, so that kills fall before and after it."""
    await asyncio.sleep(random.uniform(0, 0.08))
    line = {"run": context.run_id, "step": context.step_id, "tool": name, "args": args}
    _note(line | {"time": time.time()})
    await asyncio.sleep(random.uniform(0, 0.08))


@tool
async def price(item: int, context: ToolContext) -> int:
    """The price of an item."""
    await _act("price", {"item": item}, context)
    return item * 7 + 1


@tool(writes=True)
async def charge(amount: int, context: ToolContext) -> int:
    """Charge an amount, and give the number of its receipt."""
    await _act("charge", {"amount": amount}, context)
    return amount + 1_000_000


@tool(writes=True)
async def credit(order_id: int, amount: int, label: str, context: ToolContext) -> int:
    """Credit an amount to an order, and give the number of its receipt."""
    await _act("credit", {"order_id": order_id, "amount": amount, "label": label}, context)
    return amount + 1_000_000


@tool
async def audit(copy: str, context: ToolContext) -> str:
    """Check the books against one of their copies."""
    await _act("audit", {"copy": copy}, context)
    if copy == "first":
        raise ToolError("The first copy is away.")
    return "The books agree."
