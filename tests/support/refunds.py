"""Writes whose calls a test can read, and scripts in which one may repeat or replace another."""

from pathlib import Path

from planfold import ToolError, tool
from tests.support.shop import call, plan

TOOLS = __file__
LEDGER = Path("paid.txt")


@tool(writes=True, key=["order"])
def repay(order: int, amount: int = 5, why: str = "late") -> str:
    """Pay money back."""
    if amount > 100:
        raise ToolError("That is over <b>100</b>.")
    if order == 123:
        raise ToolError("The card has expired.")
    with LEDGER.open("a") as ledger:
        ledger.write(f"{order} {amount}\n")
    return f"Repaid {amount}."


@tool(writes=True)
def voucher(order: int) -> str:
    """Give a voucher."""
    return "Given."


@tool
def receipt() -> str:
    """Never works."""
    raise ToolError("The printer is out of paper.")


def paid():
    return LEDGER.read_text().splitlines() if LEDGER.exists() else []


def each_of(orders):
    body = [call("pay", "repay", order="${item}")]
    return plan({"id": "each", "kind": "loop", "over": list(orders), "steps": body})


# A read fails after the payment, and its repair pays for the same order in other words.
REPEATING = {
    "plan": plan(call("pay", "repay", order=1), call("slip", "receipt") | {"depends_on": ["pay"]}),
    "repair": plan(call("slip", "repay", order=1, why="delayed")),
    "answer": "Done.",
}
# The payment fails, and its repair gives a voucher.
STANDING_IN = {
    "plan": plan(call("pay", "repay", order=123)),
    "repair": plan(call("pay", "voucher", order=123)),
    "answer": "Done.",
}


def handing_back(reason):
    """An agent step ends the run as `declined` or `needs_input`."""
    clerk = {"id": "clerk", "kind": "agent", "goal": "Repay it."}
    return {"plan": plan(clerk), "agent": f"{reason.upper()}: Not without the order's number."}
