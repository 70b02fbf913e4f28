"""A tool's line in a prompt: its arguments, the fields of its result, and what it does."""

from collections.abc import Iterable
from typing import Any

from planfold_graphs.basics.schemas import Schema, alternatives, resolve
from planfold_graphs.basics.values import preview, shrink
from planfold_graphs.tools.tool import Tool

DESCRIPTION_BYTES = 8_000
_ENTRY_BYTES = 8_000
_RESULT_BYTES = 800
_ARGUMENT_LEVELS = 3
_RESULT_LEVELS = 5
_MOST_VALUES = 100
_AS_ABOVE = "as above"

# By a field's name, what was last said of it.
Told = dict[str, str]


def signatures(tools: Iterable[Tool]) -> list[str]:
    """Tools of one API share notes on arguments and parts of results, which are given once.

    Reads come first, since theirs are the results that plans refer into.
    """
    arguments: Told = {}
    results: Told = {}
    lines = []
    for tool in sorted(tools, key=lambda tool: tool.effect == "write"):
        root, returns = tool.parameters, tool.seen_returns or tool.returns
        taken = _fields(resolve(root, root), root, _ARGUMENT_LEVELS, False, arguments)
        line = f"{tool.name}({_cut(taken, _ENTRY_BYTES, arguments)})"
        if returns and (shape := result_shape(returns, results)) != "any":
            line += f" -> {shape}"
        about = shrink(" ".join(tool.description.split()), DESCRIPTION_BYTES)
        writes = " Changes things." if tool.effect == "write" else ""
        lines.append(f"- {line} {about}{writes}".rstrip())
    return lines


def result_shape(schema: Schema, told: Told | None = None) -> str:
    told = {} if told is None else told
    return _cut(_shape(schema, schema, _RESULT_LEVELS, True, told), _RESULT_BYTES, told)


def _cut(text: str, size: int, told: Told) -> str:
    if (shown := str(shrink(text, size))) != text:
        told.clear()  # a later tool must not point to what was cut
    return shown


def _once(name: str, text: str, told: Told) -> str:
    is_repeat = told.get(name) == text and len(text) > 2 * len(_AS_ABOVE)
    told[name] = text
    return _AS_ABOVE if is_repeat else text


def _fields(schema: Schema, root: Schema, depth: int, is_result: bool, told: Told) -> str:
    parts = []
    for name, field in schema.get("properties", {}).items():
        known = resolve(field, root)
        if is_result and known.get("x-unlisted"):
            continue  # a result may have it, but a plan must not count on it
        shape = _shape(field, root, depth, is_result, {} if is_result else told)
        if is_result:
            told_of = _once(name, shape, told)
            parts.append(f"{name}: {told_of}" if shape[0] in "[{" else name)
            continue
        mark = "" if name in schema.get("required", ()) else "?"
        if (default := known.get("default")) is not None:
            shape += f" = {preview(default, 60)}"
        about = _once(
            name, shrink(" ".join(str(known.get("description", "")).split()), 1_000), told
        )
        parts.append(f"{name}{mark}: {shape}" + (f" /* {about} */" if about else ""))
    return ", ".join(parts)


def _shape(schema: Any, root: Schema, depth: int, is_result: bool, told: Told) -> str:
    def one(part: Schema) -> str:
        if values := ([part["const"]] if "const" in part else part.get("enum")):
            listed = "|".join(preview(value, 60) for value in values[:_MOST_VALUES])
            return listed + "|…" * (len(values) > _MOST_VALUES)
        if depth and part.get("properties"):
            return f"{{{_fields(part, root, depth - 1, is_result, told)}}}"
        if depth and is_result and isinstance(values := part.get("additionalProperties"), dict):
            return f"{{*: {_shape(values, root, depth - 1, is_result, told)}}}"
        if depth and part.get("type") == "array":
            return f"[{_shape(part.get('items'), root, depth - 1, is_result, told)}]"
        return str(part.get("format") or part.get("type") or "any")

    return "|".join(dict.fromkeys(map(one, alternatives(schema, root))))
