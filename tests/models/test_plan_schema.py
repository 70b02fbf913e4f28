"""Any tool's arguments pass through a strict plan schema and reach the tool as they were meant."""

import json
from typing import Any, Literal

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from planfold_graphs.errors import PlanError, ToolError
from planfold_graphs.llm.strict import BOX, TEXT
from planfold_graphs.plan.model import KINDS
from planfold_graphs.plan.references import resolve_args
from planfold_graphs.plan.validation import PlanBounds, validated
from planfold_graphs.plan.wire import plan_outline, plan_schema, read_steps
from planfold_graphs.tools.tool import ToolContext, tool
from tests.support.bfcl import echo, tools_of
from tests.support.data import data_rows
from tests.support.strict import strict_problems

GOLD_THAT_MISSES_ITS_SCHEMA = {f"parallel_multiple_{row}" for row in (12, 26, 94)}


def spellings(value, part, root):
    """The ways in which a model that is held to `part` could write `value`."""
    if "$ref" in part:
        yield from spellings(value, root["$defs"][part["$ref"].rpartition("/")[2]], root)
    for branch in part.get("anyOf", ()):
        yield from spellings(value, branch, root)
    fields = part.get("properties")
    if fields and BOX in fields:
        yield {BOX: json.dumps(value)}
    elif fields is not None and isinstance(value, dict) and value.keys() <= fields.keys():
        yield {name: written(value.get(name), field, root) for name, field in fields.items()}
    elif "items" in part and isinstance(value, list):
        yield [written(item, part["items"], root) for item in value]


def written(value, part, root):
    fits = Draft202012Validator(root).evolve(schema=part).is_valid
    return value if fits(value) else next(filter(fits, spellings(value, part, root)), value)


async def through_the_wire(tools, calls):
    """What each tool returns once its call has been written under the schema and read back."""
    tools = {one.name: one for one in tools}
    schema = plan_schema(tools, KINDS)
    assert strict_problems(schema) == []
    steps = [{"id": f"s{n}", "tool": name, "args": args} for n, (name, args) in enumerate(calls)]
    reply = written({"steps": steps}, schema, schema)
    read = read_steps(json.loads(json.dumps(reply))["steps"], tools, ())
    results = {}
    for step in read:
        called = tools[step.tool]
        args = called.checked(resolve_args(step.args, results, None))
        results[step.id] = await called.run(args, ToolContext())
    if not Draft202012Validator(schema).is_valid(reply):
        raise ToolError("the schema has no way to write this call")
    validated(read, PlanBounds(tools=tools))
    return list(results.values())


def gold(accepted):
    """One call from BFCL's lists of accepted values, in which "" and null mean left out."""
    if isinstance(accepted, list):
        return [gold(item) for item in accepted]
    if not isinstance(accepted, dict):
        return accepted
    return {
        name: gold(given[0])
        for name, values in accepted.items()
        if (given := [value for value in values if value not in ("", None)])
    }


async def test_bfcl_gold_calls_reach_their_tools_unchanged():
    rows, failed = data_rows("bfcl/parallel.jsonl"), {}
    for row in rows:
        tools = tools_of(row)
        calls = [(name, gold(accepted)) for call in row["gold"] for name, accepted in call.items()]
        try:
            received = await through_the_wire(tools, calls)
        except (PlanError, ToolError) as error:
            failed[row["id"]] = str(error)
        else:
            assert json.dumps(received, sort_keys=True) == json.dumps(
                [args for _, args in calls], sort_keys=True
            ), row["id"]
    assert len(rows) == 200
    assert failed.keys() == GOLD_THAT_MISSES_ITS_SCHEMA, failed


class Card(BaseModel):
    kind: Literal["card"]
    instalments: int = 1


class Transfer(BaseModel):
    kind: Literal["transfer"]
    note: str = "none"


class Folder(BaseModel):
    name: str
    children: list["Folder"] = []


@tool(name="shop.pay")
def pay(
    means: Card | Transfer,
    currency: str = "EUR",
    labels: dict[str, int] | None = None,
    anything: Any = "unset",
    folder: Folder | None = None,
):
    return locals()


def deep_folder(levels):
    return {"name": "f", "children": [deep_folder(levels - 1)] if levels else []}


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, {"means": Card(kind="card"), "currency": "EUR", "labels": None, "anything": "unset"}),
        ({"means": {"kind": "transfer"}}, {"means": Transfer(kind="transfer")}),
        ({"labels": {"a b": 1}}, {"labels": {"a b": 1}}),
        ({"anything": [1, {"x": None}]}, {"anything": [1, {"x": None}]}),
        ({"anything": '{"x": 1}'}, {"anything": '{"x": 1}'}),
        ({"folder": deep_folder(12)}, {"folder": Folder(**deep_folder(12))}),
    ],
)
async def test_a_function_gets_its_own_types_and_defaults(args, expected):
    [got] = await through_the_wire([pay], [("shop.pay", {"means": {"kind": "card"}, **args})])
    assert {name: got[name] for name in expected} == expected


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ({"type": "object"}, {"a": [1]}),
        ({"type": "object", "properties": {}}, {"a": [1]}),
        (
            {"type": "object", "properties": {"a": TEXT}, "patternProperties": {"^x": TEXT}},
            {"x": ""},
        ),
        ({"type": "array"}, [1, "a", [2], None]),
        ({"type": "array", "prefixItems": [TEXT, {"type": "integer"}]}, ["a", 1]),
        ({"oneOf": [{"type": "integer"}, {"type": "array", "items": TEXT}]}, ["a"]),
        ({"allOf": [{"properties": {"a": TEXT}}, {"required": ["a"]}]}, {"a": "b"}),
        ({"type": ["string", "null"]}, None),
        ({"enum": [1, "two", None]}, None),
        ({"enum": ['5"', "a\nb"]}, '5"'),
        ({"enum": [f"v{n}" for n in range(2000)]}, "v1999"),
        ({}, None),
        (True, 0),
    ],
)
async def test_schemas_that_strict_mode_forbids_still_carry_their_values(field, value):
    odd = echo("odd", {"type": "object", "properties": {"value": field}, "required": ["value"]})
    assert await through_the_wire([odd], [("odd", {"value": value})]) == [{"value": value}]


async def test_a_reference_may_stand_for_any_argument():
    fields = {"n": {"type": "integer"}, "ns": {"type": "array", "items": {"type": "integer"}}}
    numbers = echo("numbers", {"type": "object", "properties": fields})
    calls = [{"n": 1}, {"ns": ["${s0.n}", 2]}, {"n": "${s0.n}", "ns": "${s1.ns}"}]
    results = await through_the_wire([numbers], [("numbers", args) for args in calls])
    assert results[-1] == {"n": 1, "ns": [1, 2]}


@pytest.mark.parametrize("field", [TEXT, {"enum": list("abcdefghij")}], ids=["fields", "enums"])
async def test_very_many_tools_stay_within_the_limits(field):
    parameters = {"type": "object", "properties": {f"p{n}": field for n in range(20)}}
    tools = [echo(f"tool{n}", parameters) for n in range(400)]
    calls = [("tool0", {"p0": "a"}), ("tool399", {"p19": "b"})]
    assert await through_the_wire(tools, calls) == [{"p0": "a"}, {"p19": "b"}]


def test_the_schema_admits_only_usable_ids():
    fits = Draft202012Validator(plan_schema({}, ["llm"])).is_valid
    ids = ["s1", "find_order", "step 1", "1", "./track"]
    admitted = [one for one in ids if fits({"steps": [{"id": one, "kind": "llm", "prompt": "p"}]})]
    assert admitted == ["s1", "find_order"]


@pytest.mark.parametrize(
    ("taken", "fields"),
    [
        (str, {"value": TEXT}),
        (int | None, {"value": {"type": ["integer", "null", "string"]}}),
        (list[str], None),
        (Any, None),
    ],
)
def test_an_outline_names_no_argument_without_its_type(taken, fields):
    def find(value: taken):
        """Find it."""

    step = plan_outline({"find": tool(find)}, ["tool"])["properties"]["steps"]["items"]

    assert step["properties"]["args"].get("properties") == fields
