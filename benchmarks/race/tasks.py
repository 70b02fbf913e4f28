"""The race's work: arithmetic DAGs, and slow tools that return notes beside their value."""

import asyncio
import json
import math
import operator
import os
import random
from pathlib import Path

from langchain_core.tools import StructuredTool
from typing_extensions import TypedDict

BINARY = {
    "add": ("Add b to a.", operator.add),
    "subtract": ("Subtract b from a.", operator.sub),
    "multiply": ("Multiply a by b.", operator.mul),
    "divide": ("Divide a by b.", operator.truediv),
    "power": ("Raise a to the power b.", operator.pow),
    "min": ("The smaller of a and b.", min),
}
UNARY = {
    "sqrt": ("The square root of a.", math.sqrt),
    "negate": ("Minus a.", operator.neg),
    "inverse": ("One over a.", lambda a: 1 / a),
    "floor": ("Round a down.", math.floor),
}
WORDS = [
    *("audit", "batch", "checked", "entry", "ledger", "method", "operand"),
    *("precision", "recorded", "reviewed", "rounding", "source", "unit"),
]


class Result(TypedDict):
    value: float
    notes: str


def tasks(count, depths, seed=0):
    """MathQA's gold DAGs, or else generated ones, with each depth in its true share."""
    path = Path(os.environ.get("PLANFOLD_TEST_DATA", "")) / "mathqa" / "plans.jsonl"
    chance = random.Random(seed)
    if path.exists():
        rows = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    else:
        rows = [_generated(number, chance) for number in range(1500)]
    fitting = {row["question"]: row for row in rows if row["depth"] in depths}
    ranked = sorted(fitting.values(), key=lambda row: (row["depth"], chance.random()))
    return [ranked[int((place + 0.5) * len(ranked) / count)] for place in range(count)]


def _generated(number, chance):
    depth = chance.choices(range(1, 8), weights=[7, 20, 33, 20, 11, 5, 2])[0]
    steps = []

    def grow(levels):
        if not levels:
            return (value := chance.randint(2, 99)), value, str(value)
        (a, left, first), (b, right, second) = (
            grow(levels - 1),
            grow(chance.random() < 0.3 < levels - 1),
        )
        name, step_id = chance.choice(["add", "multiply", "divide"]), f"s{len(steps) + 1}"
        deps = [arg[2:-1] for arg in (a, b) if isinstance(arg, str)]
        steps.append({"id": step_id, "tool": name, "args": {"a": a, "b": b}, "deps": deps})
        return f"${{{step_id}}}", BINARY[name][1](left, right), f"{name}({first}, {second})"

    _, answer, text = grow(depth)
    question = f"Problem {number}: work out {text}."
    return {"question": question, "answer": answer, "steps": steps, "depth": depth}


def functions(notes_bytes):
    """By name. A call's delay and notes follow from its arguments, so both racers get the same."""

    async def result(name, *numbers):
        chance = random.Random(f"{name}{[float(number) for number in numbers]}")
        await asyncio.sleep(chance.uniform(0.05, 0.5))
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

    return {name: function(name) for name in BINARY | UNARY}


def langchain_tools(notes_bytes):
    return [StructuredTool.from_function(coroutine=f) for f in functions(notes_bytes).values()]
