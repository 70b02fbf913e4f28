"""The chains' work: arithmetic DAGs, and greetings."""

import json
import math
import os
import random
import re
from pathlib import Path

from benchmarks.race.game import Answer, Link, Step, Task
from benchmarks.race.tools import BINARY, RENAMED, UNARY, Result
from benchmarks.race.track import evenly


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
    return [_task(row) for row in evenly(ranked, count)]


def greetings():
    answer = Answer("Hello! How can I help")

    def is_right(outcome):
        return outcome["answer"].startswith(answer.text)

    return [Task(text, [], answer, is_right) for text in ("Hello!", "Good morning.")]


def _task(row):
    values, steps = {}, []
    for step in row["steps"]:
        given = step["args"]
        fed = {name: arg[2:-1] for name, arg in given.items() if isinstance(arg, str)}
        args = given | {name: values[source] for name, source in fed.items()}
        tool = RENAMED.get(step["tool"], step["tool"])
        function = (BINARY | UNARY)[tool][1]
        values[step["id"]] = function(*(float(args[name]) for name in sorted(args)))
        sources = {name: (source, _value_of(source)) for name, source in fed.items()}
        own = tuple(args.keys() - fed.keys())
        steps.append(Step(step["id"], tool, [args], sources=sources, own=own))

    def is_right(outcome):
        found = re.search(r"is (\S+?)(?: \[|\.$)", outcome["answer"])
        return found and math.isclose(float(found[1]), row["answer"], rel_tol=1e-3, abs_tol=1e-6)

    last = steps[-1].id
    answer = Answer("The answer is {}", (last,), values[last], _value_of(last))
    return Task(row["question"], steps, answer, is_right, has_slow_tools=True)


def _value_of(step):
    return Link(f"{step}.value", f"{step}['value']", tuple(Result.__annotations__), ("value",))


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
