"""Plans from public data sets: MathQA, GSM8K and NESTFUL."""

import math
import operator
import re
from dataclasses import replace

import pytest

from planfold import Agent, tool
from planfold.tools.calculate import calculate
from planfold_graphs.admission import admit, parse_request
from planfold_graphs.plan.references import map_texts
from planfold_graphs.runner import drive
from planfold_graphs.runtime.config import EngineConfig
from tests.engine.contexts import context_after
from tests.engine.shop import call
from tests.support.data import data_rows


def binary(function):
    async def apply(a: float, b: float) -> float:
        return function(a, b)

    return tool(apply)


def unary(function):
    async def apply(a: float) -> float:
        return function(a)

    return tool(apply)


MATH = {
    "add": binary(operator.add),
    "subtract": binary(operator.sub),
    "multiply": binary(operator.mul),
    "divide": binary(operator.truediv),
    "power": binary(operator.pow),
    "min": binary(min),
    "sqrt": unary(math.sqrt),
    "negate": unary(operator.neg),
    "inverse": unary(lambda a: 1 / a),
    "floor": unary(math.floor),
}


@pytest.mark.parametrize(("name", "size"), [("mathqa", 1492), ("gsm8k", 400)])
async def test_gold_plans_give_their_answers(name, size):
    rows = data_rows(f"{name}/plans.jsonl")
    tools = {name: replace(one, name=name) for name, one in MATH.items()}
    engine, wrong = EngineConfig(tools={**tools, "calculator": calculate}), []

    for row in rows:
        steps = [call(step["id"], step["tool"], step["args"]) for step in row["steps"]]
        context = context_after([], admit(parse_request({"plan": steps}), engine), engine)
        await drive(context)
        if (run := context.journal.run).answer != pytest.approx(row["answer"], rel=1e-6):
            wrong.append((row["id"], run.answer, row["answer"], run.error))

    assert (len(rows), wrong) == (size, [])


PLACES = ("query_parameters", "arguments", "parameters", "path_parameters")
TYPES = ("string", "number", "integer", "boolean", "array", "object")


def parameters_of(spec):
    return {name: about for place in PLACES for name, about in (spec.get(place) or {}).items()}


def type_of(about):
    return kind if (kind := about.get("type", "").lower()) in TYPES else None


def mock(spec):
    fields = parameters_of(spec)
    schema = {
        "type": "object",
        "properties": {n: {"type": type_of(f)} if type_of(f) else {} for n, f in fields.items()},
        "required": [name for name, about in fields.items() if about.get("required")],
        "additionalProperties": False,
    }
    return replace(tool(lambda: None, name=spec["name"]), parameters=schema)


def converted(calls):
    def braced(text):
        return re.sub(r"\$(var[^$]*)\$", r"${\1}", text)

    return [
        call(one.get("label", "result"), one["name"], map_texts(one["arguments"], braced))
        for one in calls
    ]


def misses_its_spec(args, fields):
    """Found without planfold: a missing or unknown argument, or a literal of another type."""

    def fits(value, kind):
        text = str(value)
        is_number = re.fullmatch(r"-?\d+" + r"(\.\d+)?" * (kind == "number"), text)
        is_reference = isinstance(value, str) and "$var" in value
        return is_reference or {
            "string": type(value) in (str, int, float),
            "number": is_number,
            "integer": is_number,
            "boolean": isinstance(value, bool),
            "array": isinstance(value, list),
            "object": isinstance(value, dict),
        }.get(kind, True)

    missing = any(about.get("required") and name not in args for name, about in fields.items())
    return missing or not all(n in fields and fits(v, type_of(fields[n])) for n, v in args.items())


@pytest.mark.parametrize(("subset", "defective"), [("rapidapi", 0), ("sgd", 2), ("glaive", 14)])
def test_validation_flags_the_defective_nestful_plans_and_raises_no_false_alarm(subset, defective):
    specs = {s["name"]: s for s in data_rows("nestful/tools.jsonl") if s["subset"] == subset}
    rows = [row for row in data_rows("nestful/plans.jsonl") if row["subset"] == subset]
    codes = {"duplicate_label": "duplicate_id", "undefined_ref": "unknown_reference"}
    gather = tool(lambda **results: results, name="var_result")

    with Agent(tools=[*map(mock, specs.values()), gather], builtin_tools=[]) as agent:
        found = {
            r["id"]: {i.code for i in agent.validate(converted(r["calls"])).issues} for r in rows
        }

    for row in rows:
        expected = {codes.get(problem, problem) for problem in row["problems"]}
        known = [one for one in row["calls"] if one["name"] in specs]
        if any(misses_its_spec(c["arguments"], parameters_of(specs[c["name"]])) for c in known):
            expected.add("bad_arguments")
        assert found[row["id"]] == expected, row["id"]
    assert sum(bool(row["problems"]) for row in rows) == defective
