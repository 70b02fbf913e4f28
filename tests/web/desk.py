"""Tools that pay what `dues` holds, by account, and note in `done` what they did."""

from planfold import tool

MARKUP = "<img src=x onerror=alert(1)>"
dues, done = {}, []


@tool
async def overdue() -> list:
    """List what is due."""
    return [{"id": account, "due": due} for account, due in dues.items()]


@tool(writes=True, describe=lambda amount: f"Pay <b>{amount}</b>")
async def pay(account_id: int, amount: float) -> str:
    """Pay."""
    done.append((account_id, amount))
    return "paid"


@tool(untrusted=True)
async def inbox() -> str:
    """Read the mail."""
    return MARKUP


@tool(writes=True)
async def tell(to: str) -> str:
    """Send word."""
    done.append(to)
    return "told"
