"""The chains' tools: slow arithmetic, with notes beside each value."""

import asyncio
import math
import operator
import random

from typing_extensions import TypedDict

from benchmarks.race.racers import Desk

BINARY = {
    "add": ("Add b to a.", operator.add),
    "subtract": ("Subtract b from a.", operator.sub),
    "multiply": ("Multiply a by b.", operator.mul),
    "divide": ("Divide a by b.", operator.truediv),
    "power": ("Raise a to the power b.", operator.pow),
    "minimum": ("The smaller of a and b.", min),
}
UNARY = {
    "root": ("The square root of a.", math.sqrt),
    "negate": ("Minus a.", operator.neg),
    "inverse": ("One over a.", lambda a: 1 / a),
    "round_down": ("Round a down.", math.floor),
}
# The code agents keep MathQA's names for these to their own builtins.
RENAMED = {"min": "minimum", "sqrt": "root", "floor": "round_down"}
WORDS = [
    *("audit", "batch", "checked", "entry", "ledger", "method", "operand"),
    *("precision", "recorded", "reviewed", "rounding", "source", "unit"),
]


class Result(TypedDict):
    value: float
    notes: str


def desk(notes_bytes, is_paced):
    """A call's delay and notes follow from its arguments, so all racers get the same."""

    async def result(name, *numbers):
        chance = random.Random(f"{name}{[float(number) for number in numbers]}")
        await asyncio.sleep(chance.uniform(0.05, 0.5) * is_paced)
        notes = " ".join(chance.choices(WORDS, k=notes_bytes // 4))[:notes_bytes]
        return Result(value=(BINARY | UNARY)[name][1](*numbers), notes=notes)

    def function(name):
        async def binary(a: float, b: float) -> Result:
            return await result(name, a, b)

        async def unary(a: float) -> Result:
            return await result(name, a)

        chosen = binary if name in BINARY else unary
        chosen.__name__, chosen.__doc__ = name, (BINARY | UNARY)[name][0]
        return chosen

    return Desk([function(name) for name in BINARY | UNARY])
