"""The shop's methods as typed functions, described by the data's specs."""

import inspect
import json
import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import Field

from benchmarks.race.racers import Desk
from benchmarks.retail.shop import Shop

TYPES = {"string": str, "array": list[str]}


def data(name):
    path = Path(os.environ.get("PLANFOLD_TEST_DATA", "")) / "retail" / name
    if not path.exists():
        sys.exit(f"Set PLANFOLD_TEST_DATA to a folder that holds retail/{name}.")
    return path.read_text(encoding="utf-8")


def rows(name):
    return [json.loads(line) for line in data(name).splitlines()]


def writing_tools():
    return {spec["name"] for spec in rows("tools.jsonl") if spec["writes"]}


def desk(has_shapes):
    shop, calls = Shop(json.loads(data("db.json"))), []

    def close():
        done = {"changes": shop.changes(), "calls": [*calls]}
        shop.reset()
        calls.clear()
        return done

    functions = [_function(shop, spec, has_shapes, calls) for spec in rows("tools.jsonl")]
    return Desk(functions, writing_tools(), data("policy.md"), close)


def _function(shop, spec, has_shapes, calls):
    async def function(**args):
        calls.append([spec["name"], args])
        return shop.call(spec["name"], args)

    result = getattr(shop, spec["name"]).__annotations__["return"]
    if issubclass(result, dict) and not has_shapes:
        result = dict
    types = {
        name: Annotated[TYPES[field["type"]], Field(description=field["description"])]
        for name, field in spec["parameters"]["properties"].items()
    }
    kind = inspect.Parameter.KEYWORD_ONLY
    parameters = [inspect.Parameter(name, kind, annotation=hint) for name, hint in types.items()]
    function.__signature__ = inspect.Signature(parameters, return_annotation=result)
    function.__annotations__ = {**types, "return": result}
    function.__name__ = function.__qualname__ = spec["name"]
    function.__doc__ = spec["description"]
    return function
