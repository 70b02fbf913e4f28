"""The runs of `crash.py`: each one's plans, and what must come of them."""

import random


def receipt(amount):
    return amount + 1_000_000


def _call(name, tool, after=(), **args):
    return {"id": name, "tool": tool, "args": args, "depends_on": list(after)}


class Order:
    def __init__(self, seed, number):
        rng = random.Random(f"{seed}/{number}")
        self.number = number
        self.items = rng.sample(range(1, 1000), rng.randint(2, 5))
        self.approve = rng.choice(["none", "none", "writes"])
        self.fee, self.polls = rng.randrange(10_000, 20_000), rng.randint(1, 3)
        # In turn, so that a short trial has each pair of these.
        self.worded_by = (None, "model step", "planner")[number % 3]
        self.on_repeat = ("edit", "reject")[number % 2]
        self.is_rejected = bool(self.worded_by) and self.on_repeat == "reject"
        self.ending = ("partial", "rejected") if self.is_rejected else ("completed", "answered")
        self.answer = f"Order {number} is billed."

        prices = [item * 7 + 1 for item in self.items]
        last = (self.polls - 1) * 7 + 1 + 50_000
        self.writes = [("charge", amount) for amount in (*prices, self.fee, last)]
        self.outputs = {
            "each": [*map(receipt, prices)],
            "clerk": f"Receipt {receipt(self.fee)}",
            "last": receipt(last),
        }
        if self.worded_by:
            self.writes.append(("credit", self.fee))
            self.outputs["credit"] = receipt(self.fee)
        if self.worded_by and not self.is_rejected:
            self.outputs["credit_again"] = receipt(self.fee)

    def plan(self):
        body = [_call("cost", "price", item="${item}"), _call("bill", "charge", amount="${cost}")]
        polling = {"until": f"${{index}} >= {self.polls - 1}", "max_iterations": 5}
        steps = [
            {"id": "each", "kind": "loop", "over": self.items, "steps": body},
            {"id": "clerk", "kind": "agent", "goal": f"Charge the fee of order #{self.number}."},
            {
                "id": "poll",
                "kind": "loop",
                **polling,
                "steps": [_call("p", "price", item="${index}")],
            },
            _call("sum", "calculate", expression="${poll} + 50000"),
            _call("last", "charge", ["each", "clerk"], amount="${sum}"),
        ]
        if self.worded_by:
            steps += self._credit("credit", "label", "The fee is waived")
            steps.append(_call("check", "audit", ["credit", "last"], copy="first"))
        return {"steps": steps}

    def replan(self):
        steps = self._credit("credit_again", "new_label", "We give the fee back")
        return {"steps": [*steps, _call("recheck", "audit", ["credit_again"], copy="second")]}

    def _credit(self, name, label_step, own_words):
        args = {"order_id": self.number, "amount": self.fee}
        if self.worded_by == "planner":
            return [_call(name, "credit", **args, label=own_words)]
        prompt = f"Give the {label_step} of order #{self.number}."
        return [
            {"id": label_step, "kind": "llm", "prompt": prompt},
            _call(name, "credit", **args, label=f"${{{label_step}}}"),
        ]
