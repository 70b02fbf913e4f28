"""What models write for a tool's arguments, and the schemas that tools really have."""

import json
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from planfold import ToolError, tool
from planfold_graphs.basics.schemas import mismatches, schema_problem
from planfold_graphs.plan.model import KINDS
from planfold_graphs.plan.wire import plan_schema, read_steps
from planfold_graphs.prompts.signatures import signatures
from planfold_graphs.tools.tool import Tool
from tests.support.strict import strict_problems
from tests.tools.calling import called


class Card(BaseModel):
    payer: str
    kind: Literal["card"]
    number: str


class Cash(BaseModel):
    payer: str
    kind: Literal["cash"]
    number: int


@tool
def take(
    flag: bool = True,
    id: int = 1,
    ids: list[int] = [],  # noqa: B006
    pair: tuple[int, str] = (0, ""),
    counts: dict[str, int] = {},  # noqa: B006
    limit: int | None = 10,
    note: str | None = None,
    either: int | str = 0,
    state: Literal["open", "closed"] = "open",
    level: Literal[1, 2] = 1,
    means: Card | Cash | None = None,
    name: Annotated[str, Field(pattern=r"^\p{L}+$")] = "a",
    price: Annotated[float, Field(multiple_of=0.01)] = 0,
):
    return locals()


@pytest.mark.parametrize(
    ("name", "sent", "taken"),
    [
        ("flag", "false", False),
        ("flag", "No", False),
        ("flag", 0, False),
        ("flag", None, True),
        ("id", "1234567890123456789", 1234567890123456789),
        ("id", "1e3", 1000),
        ("ids", '["1", 2]', [1, 2]),
        ("ids", "```json\n[1]\n```", [1]),
        ("pair", ["1", 2], [1, "2"]),
        ("counts", '{"a": "1"}', {"a": 1}),
        ("limit", None, None),
        ("limit", "null", None),
        ("note", "null", "null"),
        ("note", "[1]", "[1]"),
        ("either", "7", "7"),
        ("state", "Closed", "closed"),
        ("level", "2", 2),
        ("means", {"payer": "a", "kind": "card", "number": 7}, {"number": "7"}),
        ("means", {"payer": "a", "kind": "cash", "number": "7"}, {"number": 7}),
        ("name", "Łódź", "Łódź"),
        ("price", 19.99, 19.99),
        ("price", "0.07", 0.07),
    ],
)
def test_a_value_with_one_reading_is_taken(name, sent, taken):
    expected = sent | taken if name == "means" else taken
    assert called(take, **{name: sent})[name] == expected


@pytest.mark.parametrize(
    ("name", "sent"),
    [
        ("flag", "maybe"),
        ("id", "007"),
        ("id", "1,000"),
        ("id", "2.5"),
        ("id", True),
        ("ids", "1, 2"),
        ("ids", "[1, 2"),
        ("note", {"a": 1}),
        ("name", "R2D2"),
        ("price", 19.995),
        ("price", "1e999"),
    ],
)
def test_a_value_with_none_is_refused_by_name(name, sent):
    with pytest.raises(ToolError, match=f"Bad arguments for take: {name}"):
        called(take, **{name: sent})


def test_patterns_of_either_engine_hold_and_none_runs_away():
    assert schema_problem({"pattern": r"^\p{Lu}"}) is None
    assert "not a valid" in schema_problem({"pattern": "("})
    assert [bool(mismatches(text, {"pattern": "^(?!x)"})) for text in "ax"] == [False, True]
    assert mismatches("a" * 200 + ".", {"pattern": "^([A-Za-z]+ ?)+$"})


def planned(made, args):
    [step] = read_steps([{"tool": made.name, "id": "a", "args": args}], {made.name: made}, ())
    return step.args


def test_a_planners_null_is_null_only_where_that_differs_from_the_default():
    assert planned(take, {"limit": None, "note": None, "id": None}) == {"limit": None}


def test_each_branch_of_the_plans_schema_begins_with_what_tells_it_apart():
    schema = plan_schema({"take": take}, KINDS, has_unlisted_tools=True)
    branches = schema["$defs"]["step"]["anyOf"]
    means = branches[0]["properties"]["args"]["properties"]["means"]["anyOf"]

    assert strict_problems(schema) == []
    assert {next(iter(branch["properties"])) for branch in branches} == {"tool", "kind", "until"}
    assert [next(iter(branch["properties"])) for branch in means[:2]] == ["kind", "kind"]


def with_schema(**schema):
    async def run(args, context):
        return args

    return Tool(name="find", description="Find.", parameters=schema, run=run, effect="read")


BY_ID = {"properties": {"id": {"type": "integer"}}, "required": ["id"]}
BY_MAIL = {"properties": {"mail": {"type": "string"}}, "required": ["mail"]}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "object", "properties": {}, "oneOf": [BY_ID, BY_MAIL]},
        {"anyOf": [{"$ref": "#/$defs/a%20b"}, BY_MAIL], "$defs": {"a b": BY_ID}},
        {"$ref": "#/$defs/it", "$defs": {"it": {"oneOf": [BY_ID, BY_MAIL]}}},
        {
            "properties": BY_ID["properties"] | BY_MAIL["properties"],
            "oneOf": [{"required": ["id"]}, {"required": ["mail"]}],
        },
    ],
)
def test_a_choice_at_the_root_is_offered_and_holds(schema):
    find = with_schema(**schema)
    wire = plan_schema({"find": find}, ["tool"])

    assert signatures([find])[0] == "- find(id?: integer, mail?: string) Find. Give (id) or (mail)."
    assert strict_problems(wire) == []
    assert list(wire["$defs"]["step"]["properties"]["args"]["properties"]) == ["id", "mail"]
    assert called(find, **planned(find, {"id": "7", "mail": None})) == {"id": 7}
    with pytest.raises(ToolError, match=r"'id' is a required property; or 'mail' is"):
        called(find)


def test_the_parts_of_an_all_of_are_put_together():
    find = with_schema(allOf=[BY_ID, BY_MAIL])
    assert signatures([find])[0] == "- find(id: integer, mail: string) Find."


def test_a_reference_through_an_array_keeps_its_type():
    source = {"anyOf": [{"type": "integer"}, {"type": "null"}]}
    find = with_schema(properties={"src": source, "to": {"$ref": "#/properties/src/anyOf/0"}})

    assert schema_problem(find.parameters) is None
    assert "to?: integer" in signatures([find])[0]
    assert json.dumps(called(find, to="7")) == '{"to": 7}'
