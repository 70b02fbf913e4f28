"""Checks references against the results that tools declare."""

from collections.abc import Iterator, Mapping

from planfold_graphs.basics.schemas import Schema, alternatives, suggest
from planfold_graphs.basics.values import preview
from planfold_graphs.errors import Issue
from planfold_graphs.plan.model import Step, ToolStep, walk
from planfold_graphs.plan.paths import is_index, segments
from planfold_graphs.plan.references import references
from planfold_graphs.tools.tool import Tool


def unknown_fields(steps: list[Step], tools: Mapping[str, Tool]) -> Iterator[Issue]:
    called = {step.id: tools.get(step.tool) for step in walk(steps) if isinstance(step, ToolStep)}
    for step in walk(steps) if any(tool and tool.returns for tool in called.values()) else ():
        for name, path in dict.fromkeys(references(step)):
            if (
                (tool := called.get(name))
                and tool.returns
                and (lack := _lack(tool, tool.returns, path))
            ):
                message = f"Cannot read ${{{name}{path}}}: the result of {tool.name} has {lack}"
                yield Issue(step_id=step.id, code="bad_reference", message=message)


def _lack(tool: Tool, root: Schema, path: str) -> str | None:
    """Only where every form that the result may take is known to lack the field."""
    forms = alternatives(root, root)
    for key in segments(path):
        forms = [form for form in forms if form.get("type") != "null"]
        if all(form.get("type") == "array" for form in forms) and (
            isinstance(key, slice) or is_index(key)
        ):
            inner = [form.get("items") for form in forms]
        elif isinstance(key, str) and forms and all(_is_closed(form, tool) for form in forms):
            if not (
                inner := [form["properties"][key] for form in forms if key in form["properties"]]
            ):
                fields = list(dict.fromkeys(name for form in forms for name in form["properties"]))
                return f"no field {key!r} among {preview(fields, 300)}.{suggest(key, fields)}"
        else:
            return None
        forms = [form for one in inner for form in alternatives(one, root)]
    return None


def _is_closed(form: Schema, tool: Tool) -> bool:
    # A Python type lists all its fields. A server's schema does only if it says so.
    others = form.get("additionalProperties", tool.function is None)
    return bool(form.get("properties")) and others is False and "patternProperties" not in form
