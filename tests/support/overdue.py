"""A desk whose books and whose log of refunds are files, so that they outlive a process."""

import json
from pathlib import Path

from planfold import tool
from tests.engine.shop import call, each

TOOLS = __file__
BOOKS, LOG = Path("books.json"), Path("refunded.jsonl")
REFUND_ALL = [
    call("due", "overdue"),
    each("all", "${due}", call("r", "refund", {"order_id": "${item.id}", "amount": "${item.due}"})),
]


@tool
async def overdue() -> list[dict]:
    """List the orders that are owed a refund."""
    return json.loads(BOOKS.read_text())


@tool(untrusted=True)
async def read_mail() -> dict:
    """Read the latest mail."""
    return {"order": "9\x1b[2J " + "and so on " * 5}


@tool(writes=True, describe=lambda order_id, amount: f"Pay {amount:.2f} back on {order_id}")
async def refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    with LOG.open("a") as log:
        log.write(json.dumps({"order_id": order_id, "amount": amount}) + "\n")
    return "Refunded."


def owe(*amounts):
    BOOKS.write_text(json.dumps([{"id": f"o{n}", "due": due} for n, due in enumerate(amounts, 1)]))


def refunded():
    return [json.loads(line) for line in LOG.read_text().splitlines()] if LOG.exists() else []


def amounts():
    return [call["amount"] for call in refunded()]
