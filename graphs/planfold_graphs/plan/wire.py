"""The lean form in which a model writes a plan: its strict schema, and reading a reply back.

Strict mode makes a model write every field of every step, so the schema has only those it needs.
"""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.llm.strict import (
    BOXED,
    TEXT,
    array,
    choice,
    from_strict,
    record,
    to_strict,
    union,
)
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import brace, rewrite
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.tools.tool import Tool
from planfold_graphs.tools.variants import flat

# A filter may hold braces two deep. A grammar would let a " or a \ break the JSON around it.
_REFERENCE: Schema = {
    "type": "string",
    "pattern": r"^\$\{(C|\{(C|\{C*\})*\})+\}$".replace("C", r"[^\x22\x5c{}]"),
}
# Left free, a small model writes ids that no reference can name.
_IDENTIFIER: Schema = {"type": "string", "pattern": "^[A-Za-z_][A-Za-z0-9_]*$"}
_ID: Schema = {"$ref": "#/$defs/id"}
# Such as s1.id, with its marks forgotten. An id that is a word may be meant as text: report.pdf.
_BARE_PATH = re.compile(r"(?P<root>s\d+(_\d+)?)(\.\w+|\[\d+\])+")
_FEW_STEPS = 5
_ARGUMENT_LEVELS = 5
# These keep the whole schema well inside strict mode's caps on properties and enum values.
_MAX_TOOL_BYTES = 6_000
_MAX_SCHEMA_BYTES = 60_000
_MAX_ENUM_VALUES = 700


def plan_schema(
    tools: Mapping[str, Tool],
    kinds: Collection[str],
    *,
    has_unlisted_tools: bool = False,
    is_staged: bool = False,
    most_steps: int | None = None,
) -> Schema:
    """A branch for each shape of arguments or step. Very large tools share a free-form branch."""
    # References order the reads. Only where something changes the world does order need saying.
    changes = any(tool.effect != "read" for tool in tools.values())
    order = {"depends_on": array(TEXT)} if changes else {}
    size, enum_values, has_odd_tools = 0, 0, has_unlisted_tools
    # Each branch begins with what tells it from the others. Tools with like arguments share one.
    names_by_args: dict[str, list[str]] = {}
    for tool in tools.values() if "tool" in kinds else ():
        parameters = {"type": "object", "properties": {}, **flat(tool.parameters)}
        args = to_strict(parameters, levels=_ARGUMENT_LEVELS, stand_in={"$ref": "#/$defs/ref"})
        cost, values = len(text := json.dumps(args)), _enum_values(args)
        fits = size + cost <= _MAX_SCHEMA_BYTES and enum_values + values <= _MAX_ENUM_VALUES
        if fits and cost <= _MAX_TOOL_BYTES:
            size, enum_values = size + cost, enum_values + values + 1
            names_by_args.setdefault(text, []).append(tool.name)
        else:
            has_odd_tools = True
    branches = [
        record(tool=choice(*names), id=_ID, args=json.loads(text), **order)
        for text, names in names_by_args.items()
    ]
    if has_odd_tools:
        branches.append(record(tool=TEXT, id=_ID, args=BOXED, **order))

    steps = array({"$ref": "#/$defs/step"})
    forms: list[tuple[tuple[str, ...], dict[str, Schema]]] = [
        (("llm",), {"prompt": TEXT}),
        (("agent", "subtask"), {"goal": TEXT, "tools": array(TEXT), **order}),
        (("sequence", "parallel"), {"steps": steps}),
        (("condition",), {"if": TEXT, "then": steps, "else": steps}),
        (("loop",), {"over": {"anyOf": [TEXT, array(TEXT)]}, "steps": steps}),
        (("ask",), {"question": TEXT}),
    ]
    for names, fields in forms:
        if offered := [name for name in names if name in kinds]:
            branches.append(record(kind=choice(*offered), id=_ID, **fields))
    if "loop" in kinds:
        count: Schema = {"type": "integer"}
        loop = choice("loop")
        branches.append(record(until=TEXT, kind=loop, id=_ID, max_iterations=count, steps=steps))
    step = union(branches or [record(kind=choice("llm"), id=_ID, prompt=TEXT)])
    # `steps` comes first, so that reads can start while the rest is written.
    stage: Schema = (
        {"more": {"type": "boolean"}, "answer": {"type": ["string", "null"]}} if is_staged else {}
    )
    # A small model goes on listing steps for as long as its grammar lets it.
    own = {**steps, "maxItems": most_steps} if most_steps and most_steps <= _FEW_STEPS else steps
    return {
        **record(steps=own, **stage),
        "$defs": {"step": step, "id": _IDENTIFIER, "ref": _REFERENCE},
    }


def read_steps(data: list[Any], tools: Mapping[str, Tool], known: Collection[str]) -> list[Step]:
    """The steps of a reply, in the lean form or the full one. Raises `PlanError`."""
    steps = parse_plan([_plain(item, tools) for item in data]).steps
    ids = {*known, *(step.id for step in walk(steps))}

    def as_reference(text: str) -> str:
        bare = _BARE_PATH.fullmatch(text)
        return f"${{{text}}}" if bare and bare["root"] in ids else text

    return brace([rewrite(step, as_reference) for step in steps], ids)


def _plain(item: Any, tools: Mapping[str, Tool]) -> Any:
    if not isinstance(item, dict):
        return item
    step = {name: value for name, value in item.items() if value is not None}
    for block in ("steps", "then", "else"):
        if isinstance(step.get(block), list):
            step[block] = [_plain(child, tools) for child in step[block]]
    if "args" in step and (tool := tools.get(str(step.get("tool")))):
        step["args"] = from_strict(step["args"], {"type": "object", **flat(tool.parameters)})
    return step


def _enum_values(schema: Any) -> int:
    if isinstance(schema, dict):
        own = schema.get("enum")
        return len(own) if isinstance(own, list) else _enum_values(list(schema.values()))
    return sum(map(_enum_values, schema)) if isinstance(schema, list) else 0
