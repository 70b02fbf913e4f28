"""Functions, methods, partials and LangChain tools, as people write them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial, update_wrapper, wraps
from typing import TYPE_CHECKING, Annotated, NamedTuple, NotRequired, TypedDict, Unpack

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    ToolException,
)
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime
from pydantic import BaseModel, field_validator

from planfold import Agent, PlanfoldError, ToolContext, ToolError, tool
from planfold.config.importing import tools_in
from planfold_graphs.tools.tool import as_tool
from tests.engine.shop import call
from tests.tools.calling import called

if TYPE_CHECKING:
    from datetime import date

    from absent_library import Frame

TOKEN = "tok_live_51HqLyj"


def search(query: str, token: str, client: Frame = None, **more) -> dict:
    """Search."""
    return {"query": query, "signed": token == TOKEN}


def logged(function):
    return wraps(function)(lambda *args, **kwargs: function(*args, **kwargs))


BOUND = partial(search, token=TOKEN, client=object())


@pytest.mark.parametrize(
    "source",
    [
        BOUND,
        logged(BOUND),
        update_wrapper(partial(BOUND), search),
        partial(logged(partial(search, token=TOKEN)), client=None),
    ],
)
def test_what_is_bound_is_neither_shown_nor_settable(source):
    made = tool(source, name="search")
    assert (list(made.parameters["properties"]), made.description) == (["query"], "Search.")
    assert called(made, query="a") == {"query": "a", "signed": True}
    with pytest.raises(ToolError, match="'token' is not expected"):
        called(made, query="a", token="mine")


def test_a_secret_default_is_not_shown_and_still_applies():
    @tool
    def look(api_key: str = TOKEN, sort_key: str = "created_at_2"):
        return api_key == TOKEN

    assert [f.get("default") for f in look.parameters["properties"].values()] == [
        None,
        "created_at_2",
    ]
    assert called(look) is True


class Till:
    currency = "EUR"

    def __init__(self, cash):
        self.cash = cash

    @tool(writes=True)
    async def take(self, amount: int) -> int:
        self.cash -= amount
        return self.cash

    @tool
    @classmethod
    def unit(cls):
        return cls.currency

    @tool
    @staticmethod
    def double(n: int):
        return 2 * n


def test_a_method_is_bound_to_its_object():
    one, other = Till(10), Till(50)
    assert list(one.take.parameters["properties"]) == ["amount"]
    assert [called(one.take, amount=1), called(other.take, amount=1)] == [9, 49]
    assert [Till.unit(), one.double(2), called(one.unit)] == ["EUR", 4, "EUR"]
    run = Agent(tools=[one, one.take]).run(plan=[call("a", "take", {"amount": 2})], approve="none")
    assert (run.answer, len(run.writes)) == (7, 1)
    with pytest.raises(PlanfoldError, match="take is a method"):
        tools_in([Till.take])


class Part(TypedDict):
    name: Annotated[str, "as on the label"]
    count: NotRequired[int]
    parts: NotRequired[list[Part]]


class Point(NamedTuple):
    x: int


def test_typed_dicts_are_checked_at_any_depth():
    @tool
    def build(part: Part | None, **more: Unpack[Part]) -> list[Part]:
        return [part, more]

    inner = {"name": "b", "count": "2"}
    assert called(build, part={"name": "a", "parts": [inner]}, name="c") == [
        {"name": "a", "parts": [{"name": "b", "count": 2}]},
        {"name": "c"},
    ]
    for schema in (build.parameters, build.returns):
        assert schema["$defs"]["Part"]["properties"]["name"]["description"] == "as on the label"
    with pytest.raises(ToolError, match="'name' is a required property"):
        called(build, part=None)


def test_types_imported_only_for_checking_and_notes_in_annotated():
    @tool
    def sound(day: date, depth: Annotated[int, "in fathoms"] | None = None) -> Frame:
        return day.year

    def lost(frame: Frame): ...

    assert sound.parameters["properties"]["depth"]["description"] == "in fathoms"
    assert (called(sound, day="2024-05-01"), sound.returns) == (2024, None)
    with pytest.raises(PlanfoldError, match=r"type of frame is unknown.*Frame"):
        tool(lost)


def test_the_declared_result_agrees_with_the_converted_one():
    @tool
    def where() -> Point:
        return Point(3)

    steps = [call("a", "where"), call("b", "calculate", {"expression": "${a.x}"})]
    assert Agent(tools=[where]).run(plan=steps).answer == 3


@dataclass
class User:
    user_id: str


def by_runtime(n: int, runtime: ToolRuntime[User]):
    """Doc."""
    return [n, runtime.context.user_id, runtime.tool_call_id]


async def by_context(n: int, context: Annotated[ToolContext | None, "ours"] = None):
    """Doc."""
    return [n, context.metadata["user_id"], context.idempotency_key]


def by_marks(
    n: int,
    user_id: Annotated[str, InjectedToolArg],
    tool_call_id: Annotated[str, InjectedToolCallId],
):
    """Doc."""
    return [n, user_id, tool_call_id]


def by_config(n: int, config: RunnableConfig, who: Annotated[str, InjectedState("user_id")]):
    """Doc."""
    return [n, config["configurable"]["user_id"], "once" if who == "ada" else who]


class Count(BaseModel, extra="forbid"):
    n: int

    @field_validator("n")
    @classmethod
    def _not_13(cls, n):
        assert n != 13
        return n


class Subclassed(BaseTool):
    name: str = "sub"
    description: str = "Doc."

    def _run(self, n: int, context: ToolContext, run_manager=None):
        return [n, context.metadata["user_id"], context.idempotency_key]


JSON_SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
WRAPPINGS = {
    "plain": lambda function: function,
    "inferred": langchain_tool,
    "json schema": langchain_tool(args_schema=JSON_SCHEMA),
    "model": langchain_tool(args_schema=Count),
}


@pytest.mark.parametrize("wrapping", WRAPPINGS)
@pytest.mark.parametrize("function", [by_runtime, by_context, by_marks, by_config])
def test_injected_parameters_are_given_and_hidden(function, wrapping):
    made = as_tool(WRAPPINGS[wrapping](function))
    assert list(made.parameters["properties"]) == ["n"]
    assert called(made, n="4") == [4, "ada", "once"]
    with pytest.raises(ToolError, match="not expected"):
        called(made, n=4, **{function.__code__.co_varnames[1]: "eve"})


@pytest.mark.parametrize("schema", [None, Count, JSON_SCHEMA])
def test_a_langchain_subclass_gets_the_context(schema):
    made = as_tool(Subclassed(args_schema=schema))
    assert (list(made.parameters["properties"]), called(made, n=4)) == (["n"], [4, "ada", "once"])


def test_a_partial_inside_a_langchain_tool_stays_bound():
    def fetch(query: str, token: str):
        return token == TOKEN

    schema = {"type": "object", "properties": {"query": {}, "token": {}}}
    inner = partial(fetch, token=TOKEN)
    made = as_tool(StructuredTool(name="f", description="Doc.", func=inner, args_schema=schema))
    assert (list(made.parameters["properties"]), called(made, query="a")) == (["query"], True)


def test_what_planfold_cannot_inject_is_named():
    def stored(store: Annotated[object, InjectedStore]): ...

    def tenant(tenant_id: Annotated[str, InjectedToolArg]): ...

    with pytest.raises(PlanfoldError, match="store is a LangGraph store"):
        tool(stored)
    with pytest.raises(ToolError, match="tenant_id from the request's metadata"):
        called(tenant)


@pytest.mark.parametrize(("n", "said"), [(1, "Sold out"), (2, "Closed"), (13, "Bad arguments")])
def test_an_error_that_langchain_would_handle_is_a_failure(n, said):
    def buy(n):
        if n == 1:
            raise ToolException("Sold out")
        return ToolMessage("Closed", tool_call_id="x", status="error")

    handling = {"handle_tool_error": True, "handle_validation_error": True}
    with pytest.raises(ToolError, match=said):
        called(
            StructuredTool.from_function(buy, description="Doc.", args_schema=Count, **handling),
            n=n,
        )
