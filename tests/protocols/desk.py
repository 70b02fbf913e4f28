"""A desk whose scripted model does what the last words that it was given say."""

import asyncio
import json
import re

from planfold import tool
from tests.support.model_server import HttpError, prompt_of

PAID = []
RULES = [
    {"tool": "refund", "when": "${args.amount} > 100", "then": "ask", "reason": "Fraud check."}
]
KEYS = ["shop:shop-key", "other:other-key"]


@tool
async def get_order(order_id: str) -> dict:
    """Look up an order. The order `slow` takes a minute."""
    print("Looking")
    await asyncio.sleep(60 * (order_id == "slow"))
    return {"city": "Lyon"}


@tool(writes=True, describe=lambda order_id, amount: f"Pay back {amount:g} on {order_id}.")
def refund(order_id: str, amount: float) -> str:
    """Pay money back. For the order L1, the bank's answer is lost."""
    PAID.append((order_id, amount))
    if order_id == "L1":
        raise ConnectionError("The line went dead.")
    return "paid"


def plan(body):
    prompt = prompt_of(body)
    goal = re.findall(r"Goal: (.*)", prompt)[-1]
    if "Fail" in goal:
        return HttpError(400, "The model is broken.")
    steps = [
        {"id": "o", "tool": "get_order", "args": {"order_id": n}}
        for n in re.findall(r"order (\w+)", goal)
    ]
    for order_id, amount in re.findall(r"([A-Z]\d+)=(\d+)", goal):
        amount = (re.findall(r"Make it (\d+)", prompt) or [amount])[-1]
        step = {"id": f"r{len(steps)}", "tool": "refund"}
        step |= {"depends_on": [steps[-1]["id"]]} if "then" in goal and steps else {}
        steps.append(step | {"args": {"order_id": order_id, "amount": int(amount)}})
    if "Ask" in goal:
        steps.append({"id": "q", "kind": "ask", "question": "Which colour?"})
    return {"steps": steps} if steps else {"steps": [], "answer": "Hello."}


def answer(body):
    if body.get("response_format"):
        return json.dumps({"city": "Lyon"})
    return "It is in Lyon [o]." if '"city"' in prompt_of(body) else "Done."
