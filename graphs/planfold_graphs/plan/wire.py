"""The lean form in which a model writes a plan: its schemas, and reading a reply back.

Providers bill a schema as input, and the strict one repeats every tool's arguments. So a model
first gets an outline, and the strict schema only once it has written a plan that is not valid.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any

from planfold_graphs.basics.limits import ISSUES
from planfold_graphs.basics.schemas import Schema, alternatives, suggest
from planfold_graphs.errors import Issue, PlanError
from planfold_graphs.llm.strict import (
    BOXED,
    TEXT,
    array,
    choice,
    from_strict,
    lists_all_fields,
    record,
    to_strict,
    union,
    unlisted_fields,
)
from planfold_graphs.plan.model import Step, ToolStep, walk
from planfold_graphs.plan.references import brace, is_reference, names_in, rewrite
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
# The names of so few tools' arguments cost next to nothing.
_FEW_TOOLS = 3
_PLAIN_TYPES = {"string", "number", "integer", "boolean", "null"}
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
    is_stepwise: bool = False,
    most_steps: int | None = None,
) -> Schema:
    """A branch for each shape of arguments or step. Very large tools share a free-form branch."""
    order = _order(tools, is_stepwise)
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
    # A small model that has just closed `args` goes on to a further step, so `id` ends a step.
    branches = [
        record(tool=choice(*names), args=json.loads(text), id=_ID, **order)
        for text, names in names_by_args.items()
    ]
    if has_odd_tools:
        branches.append(record(tool=TEXT, args=BOXED, id=_ID, **order))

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
    return {
        **_reply(steps, is_staged, most_steps),
        "$defs": {"step": step, "id": _IDENTIFIER, "ref": _REFERENCE},
    }


def with_ids_first(schema: Schema) -> Schema:
    """For the embedded model, which otherwise gives as many steps as an example has.

    OpenAI refuses a schema whose branches all begin alike.
    """
    step = schema["$defs"]["step"]
    branches = [record(**{"id": _ID, **one["properties"]}) for one in step.get("anyOf", [step])]
    return {**schema, "$defs": {**schema["$defs"], "step": {"anyOf": branches}}}


def plan_outline(
    tools: Mapping[str, Tool],
    kinds: Collection[str],
    *,
    has_unlisted_tools: bool = False,
    is_staged: bool = False,
    is_stepwise: bool = False,
    most_steps: int | None = None,
) -> Schema:
    """Names of tools and kinds. What arguments and fields they take is in the prompt."""
    order, branches = _order(tools, is_stepwise), []
    alike: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    for tool in tools.values() if "tool" in kinds and not has_unlisted_tools else ():
        # Some servers make an object with no listed fields an empty one, so `args` has no type.
        args = _argument_names(tool) if len(tools) <= _FEW_TOOLS else {}
        alike[tool.effect == "read", json.dumps(args)].append(tool.name)
    for (is_read, text), names in alike.items():
        call = record(tool=choice(*names), args=json.loads(text), id=TEXT, **order)
        branches.append({**call, "required": ["tool", "args", "id"]} if is_read else call)
    if "tool" in kinds and has_unlisted_tools:
        branches.append(record(tool=TEXT, args={}, id=TEXT, **order))
    if (others := [kind for kind in kinds if kind != "tool"]) or not branches:
        other = record(kind=choice(*others or ["llm"]), id=TEXT)
        branches.append({**other, "additionalProperties": True})
    step = {"anyOf": branches} if len(branches) > 1 else branches[0]
    reply = _reply(array(step), is_staged, most_steps)
    return {**reply, "required": [name for name in reply["required"] if name != "answer"]}


def _argument_names(tool: Tool) -> Schema:
    """Only where all are plain values: many servers take a field with no type for an object."""
    taken = flat(tool.parameters)
    if not (listed := taken.get("properties")) or not lists_all_fields(taken, is_root=True):
        return {}
    fields: dict[str, Schema] = {}
    for name, schema in listed.items():
        # Text may be a reference.
        types = {"string", *(str(form.get("type")) for form in alternatives(schema, taken))}
        if not types <= _PLAIN_TYPES:
            return {}
        fields[name] = TEXT if len(types) == 1 else {"type": sorted(types)}
    return {**record(**fields), "required": taken.get("required", [])}


def _order(tools: Mapping[str, Tool], is_stepwise: bool) -> Schema:
    """References order the reads. Only where something changes the world does order need saying."""
    # A step that comes alone has none to wait for, and a small model would make one up.
    is_needed = not is_stepwise and any(tool.effect != "read" for tool in tools.values())
    return {"depends_on": array(TEXT)} if is_needed else {}


def _reply(steps: Schema, is_staged: bool, most_steps: int | None) -> Schema:
    # A small model goes on listing steps for as long as its grammar lets it.
    if most_steps and most_steps <= _FEW_STEPS:
        steps = {**steps, "maxItems": most_steps}
    stage: Schema = {"more": {"type": "boolean"}, "answer": {"type": ["string", "null"]}}
    # `steps` comes first, so that reads can start while the rest is written.
    return record(steps=steps, **stage if is_staged else {})


def read_steps(data: list[Any], tools: Mapping[str, Tool], known: Collection[str]) -> list[Step]:
    """The steps of a reply, in the lean form or the full one. Raises `PlanError`."""
    steps = parse_plan([_plain(item, tools) for item in data]).steps
    if issues := [*islice(_unlisted_arguments(steps, tools), ISSUES)]:
        raise PlanError(issues)
    ids = {*known, *(step.id for step in walk(steps))}

    def as_reference(text: str) -> str:
        bare = _BARE_PATH.fullmatch(text)
        return f"${{{text}}}" if bare and bare["root"] in ids else text

    return brace([rewrite(step, as_reference) for step in steps], ids)


def _unlisted_arguments(steps: list[Step], tools: Mapping[str, Tool]) -> Iterator[Issue]:
    """Many schemas let a misspelt option pass, and the tool would then act without it."""
    for step in walk(steps):
        if isinstance(step, ToolStep) and (tool := tools.get(step.tool)):
            for name, listed in unlisted_fields(step.args, flat(tool.parameters)):
                message = f"Arguments of {tool.name}: there is no {name!r}.{suggest(name, listed)}"
                yield Issue(step_id=step.id, code="bad_arguments", message=message)


def _plain(item: Any, tools: Mapping[str, Tool]) -> Any:
    if not isinstance(item, dict):
        return item
    step = {name: value for name, value in item.items() if value is not None}
    for block in ("steps", "then", "else"):
        if isinstance(step.get(block), list):
            step[block] = [_plain(child, tools) for child in step[block]]
    if isinstance(waits := step.get("depends_on"), list):
        # A model that writes ${s1} or ${s1.id} there means s1.
        step["depends_on"] = [
            name
            for one in waits
            for name in (sorted(names_in(one)) if is_reference(one) else [one])
        ]
    if "args" in step and (tool := tools.get(str(step.get("tool")))):
        step["args"] = from_strict(step["args"], {"type": "object", **flat(tool.parameters)})
    return step


def _enum_values(schema: Any) -> int:
    if isinstance(schema, dict):
        own = schema.get("enum")
        return len(own) if isinstance(own, list) else _enum_values(list(schema.values()))
    return sum(map(_enum_values, schema)) if isinstance(schema, list) else 0
