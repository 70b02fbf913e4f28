"""The tools of a support desk. Its policy is in planfold.toml, beside this file."""

from typing_extensions import TypedDict

from planfold import ToolError, tool


class Order(TypedDict):
    order_id: str
    items: str
    status: str
    address: str


# They last as long as the process.
ORDERS: dict[str, list[Order]] = {
    "ada@example.com": [
        Order(order_id="5102", items="Sencha, 100 g", status="shipped", address="4 Mill Lane"),
        Order(order_id="5117", items="Cast-iron teapot", status="pending", address="4 Mill Lane"),
    ],
    "ben@example.com": [
        Order(order_id="5120", items="Assam, 250 g", status="pending", address="31 High Street"),
    ],
}


@tool
def find_orders(email: str) -> list[Order]:
    """List a customer's orders."""
    if (orders := ORDERS.get(email.strip().lower())) is None:
        raise ToolError(f"No customer has the address {email}.")
    return orders


@tool(writes=True, key=["order_id"])
def change_address(email: str, order_id: str, address: str) -> Order:
    """Send a pending order to another address."""
    order = _pending(email, order_id)
    order["address"] = address
    return order


@tool(writes=True, key=["order_id"])
def cancel_order(email: str, order_id: str) -> Order:
    """Cancel a pending order, and refund it."""
    order = _pending(email, order_id)
    order["status"] = "cancelled"
    return order


def _pending(email: str, order_id: str) -> Order:
    """A model may disobey the policy, so what must hold is checked here too."""
    for order in ORDERS.get(email.strip().lower(), []):
        if order["order_id"] == order_id:
            if order["status"] != "pending":
                raise ToolError(f"Order {order_id} is {order['status']}, and cannot be changed.")
            return order
    raise ToolError(f"{email} has no order {order_id}.")
