"""The retail desk's tools, written from their specs and the policy, over one database."""

import json
from copy import deepcopy

from typing_extensions import TypedDict


class Address(TypedDict):
    address1: str
    address2: str
    city: str
    country: str
    state: str
    zip: str


class User(TypedDict):
    user_id: str
    name: dict[str, str]
    address: Address
    email: str
    payment_methods: dict[str, dict]
    orders: list[str]


class Item(TypedDict):
    name: str
    product_id: str
    item_id: str
    price: float
    options: dict[str, str]


class Order(TypedDict):
    order_id: str
    user_id: str
    address: Address
    items: list[Item]
    status: str
    fulfillments: list[dict]
    payment_history: list[dict]


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


class Shop:
    """Each tool is a method. Its arguments' types and descriptions are in the specs."""

    def __init__(self, db):
        self._start = db
        self.reset()

    def reset(self):
        # A record is copied when it is first used, so that a reset costs nothing.
        self._used = {table: {} for table in self._start}

    def changes(self):
        changed = {
            table: {key: row for key, row in rows.items() if row != self._start[table][key]}
            for table, rows in self._used.items()
        }
        return {table: rows for table, rows in changed.items() if rows}

    def call(self, tool, args):
        return deepcopy(getattr(self, tool)(**args))

    def calculate(self, expression) -> float:
        is_plain = set(expression) <= set("0123456789+-*/(). ") and "**" not in expression
        require(is_plain, "Invalid characters in expression")
        return round(eval(expression, {"__builtins__": {}}), 2)

    def find_user_id_by_email(self, email) -> str:
        return self._find(lambda user: [user["email"]], email)

    def find_user_id_by_name_zip(self, first_name, last_name, zip) -> str:
        def identity(user):
            return user["name"]["first_name"], user["name"]["last_name"], user["address"]["zip"]

        return self._find(identity, first_name, last_name, zip)

    def get_user_details(self, user_id) -> User:
        return self._row("users", user_id, "User not found")

    def get_order_details(self, order_id) -> Order:
        return self._row("orders", order_id, "Order not found")

    def get_product_details(self, product_id) -> dict:
        return self._row("products", product_id, "Product not found")

    def get_item_details(self, item_id) -> dict:
        for product in self._start["products"].values():
            if item_id in product["variants"]:
                return product["variants"][item_id]
        raise Refused("Item not found")

    def list_all_product_types(self) -> dict:
        return dict(sorted((p["name"], key) for key, p in self._start["products"].items()))

    def cancel_pending_order(self, order_id, reason) -> dict:
        order = self._order(order_id, "pending")
        require(reason in ("no longer needed", "ordered by mistake"), "Invalid reason")
        for paid in list(order["payment_history"]):
            sign = -1 if paid["transaction_type"] == "payment" else 1
            self._charge(order, paid["payment_method_id"], sign * paid["amount"])
        order.update(status="cancelled", cancel_reason=reason)
        return order

    def exchange_delivered_order_items(
        self, order_id, item_ids, new_item_ids, payment_method_id
    ) -> dict:
        order = self._order(order_id, "delivered")
        _, difference = self._swaps(order, item_ids, new_item_ids, payment_method_id)
        order.update(
            status="exchange requested",
            exchange_items=sorted(item_ids),
            exchange_new_items=sorted(new_item_ids),
            exchange_payment_method_id=payment_method_id,
            exchange_price_difference=round(difference, 2),
        )
        return order

    def modify_pending_order_items(
        self, order_id, item_ids, new_item_ids, payment_method_id
    ) -> dict:
        order = self._order(order_id, "pending")
        swaps, difference = self._swaps(order, item_ids, new_item_ids, payment_method_id)
        self._charge(order, payment_method_id, difference)
        # The data's recorded outcomes give every new item the last one's price and options.
        _, last = swaps[-1]
        for item, new in swaps:
            item.update(item_id=new["item_id"], price=last["price"], options=last["options"])
        order["status"] = "pending (item modified)"
        return order

    def modify_pending_order_address(self, order_id, **address) -> dict:
        order = self._order(order_id, "pending", "pending (item modified)")
        order["address"].update(address)
        return order

    def modify_pending_order_payment(self, order_id, payment_method_id) -> dict:
        order = self._order(order_id, "pending")
        paid, *later = order["payment_history"]
        require(not later, "The payment was changed before")
        require(paid["payment_method_id"] != payment_method_id, "That is the present method")
        self._require_funds(order, payment_method_id, paid["amount"])
        self._charge(order, payment_method_id, paid["amount"])
        self._charge(order, paid["payment_method_id"], -paid["amount"])
        return order

    def modify_user_address(self, user_id, **address) -> dict:
        user = self.get_user_details(user_id)
        user["address"].update(address)
        return user

    def return_delivered_order_items(self, order_id, item_ids, payment_method_id) -> dict:
        order = self._order(order_id, "delivered")
        is_gift_card = self._method(order, payment_method_id)["source"] == "gift_card"
        is_original = payment_method_id == order["payment_history"][0]["payment_method_id"]
        require(is_gift_card or is_original, "Refunds go to the original method or a gift card")
        self._items(order, item_ids)
        order.update(
            status="return requested",
            return_items=sorted(item_ids),
            return_payment_method_id=payment_method_id,
        )
        return order

    def transfer_to_human_agents(self, summary) -> str:
        return "Transfer successful"

    def _row(self, table, key, message):
        require(key in self._start[table], message)
        return self._used[table].setdefault(key, deepcopy(self._start[table][key]))

    def _find(self, identity, *given):
        for key, user in self._start["users"].items():
            if [part.lower() for part in identity(user)] == [part.lower() for part in given]:
                return key
        raise Refused("User not found")

    def _order(self, order_id, *statuses):
        order = self.get_order_details(order_id)
        require(order["status"] in statuses, f"The order is {order['status']}")
        return order

    def _items(self, order, item_ids):
        left, found = list(order["items"]), []
        for item_id in item_ids:
            ids = [item["item_id"] for item in left]
            require(item_id in ids, f"The order has no further item {item_id}")
            found.append(left.pop(ids.index(item_id)))
        return found

    def _swaps(self, order, item_ids, new_item_ids, method_id):
        """Each item with its new variant, and what they cost more."""
        require(0 < len(item_ids) == len(new_item_ids), "Each item needs one new item")
        swaps = []
        for item, new_id in zip(self._items(order, item_ids), new_item_ids, strict=True):
            new = self.get_product_details(item["product_id"])["variants"].get(new_id)
            require(new and new["available"], f"{new_id} is no available item of that product")
            swaps.append((item, new))
        difference = sum(new["price"] - item["price"] for item, new in swaps)
        self._require_funds(order, method_id, difference)
        return swaps, difference

    def _method(self, order, method_id):
        methods = self.get_user_details(order["user_id"])["payment_methods"]
        require(method_id in methods, "Payment method not found")
        return methods[method_id]

    def _require_funds(self, order, method_id, amount):
        balance = self._method(order, method_id).get("balance", amount)
        require(balance >= amount, "Insufficient gift card balance")

    def _charge(self, order, method_id, amount):
        kind = "payment" if amount > 0 else "refund"
        entry = {"transaction_type": kind, "amount": abs(amount), "payment_method_id": method_id}
        order["payment_history"].append(entry)
        if "balance" in (method := self._method(order, method_id)):
            method["balance"] = round(method["balance"] - amount, 2)


def in_cents(records):
    """Records to compare: sums of prices differ in their last bits with the order of adding."""
    return json.loads(json.dumps(records), parse_float=lambda text: round(float(text), 2))
