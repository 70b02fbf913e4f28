"""The tools of a small tea shop. Try: planfold run "Where is order 4471?" --tools <this file>"""

import json
import threading
from pathlib import Path
from typing import Literal

from typing_extensions import TypedDict

from planfold import ToolContext, ToolError, tool

SHOP = json.loads(Path(__file__).with_name("shop.json").read_text(encoding="utf-8"))

# By idempotency key. A real shop would pass that key on to its payment provider.
_refunds: dict[str, tuple[str, float]] = {}
_refunding = threading.Lock()


class Order(TypedDict):
    order_id: str
    tracking_code: str | None
    status: str
    items: str
    total: float
    courier: str | None


class Parcel(TypedDict):
    location: str
    state: str
    expected: str


@tool
def get_order(order_id: str) -> Order:
    """Look up an order by its id. To learn where it is, track its tracking_code."""
    if order_id not in SHOP["orders"]:
        raise ToolError(f"There is no order {order_id}.")
    return Order(order_id=order_id, **SHOP["orders"][order_id])


@tool
def track(tracking_code: str) -> Parcel:
    """Find where a parcel is now and when it arrives, by its order's tracking_code."""
    if tracking_code not in SHOP["parcels"]:
        raise ToolError(f"No parcel has the tracking code {tracking_code}. Get it from the order.")
    return Parcel(**SHOP["parcels"][tracking_code])


@tool
def list_orders(status: Literal["packing", "shipped", "late", "delivered"]) -> list[str]:
    """List the ids of the orders that have a status."""
    return [order_id for order_id, order in SHOP["orders"].items() if order["status"] == status]


@tool(writes=True)
def refund(order_id: str, amount: float, context: ToolContext) -> str:
    """Pay money back to the customer of an order."""
    total = get_order(order_id)["total"]
    with _refunding:
        if context.idempotency_key not in _refunds:
            left = total - sum(paid for order, paid in _refunds.values() if order == order_id)
            if not 0 < amount <= round(left, 2):
                raise ToolError(f"The amount must be above 0 and at most {left:.2f}.")
            _refunds[context.idempotency_key] = order_id, amount
    return f"Refunded {amount:.2f} on order {order_id}."
