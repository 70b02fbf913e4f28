"""`--param NAME=VALUE`: whether a value is text or JSON depends on where the plan puts it."""

from collections.abc import Iterator, Mapping
from typing import Any

from planfold.cli.backend import Backend
from planfold.cli.options import TypedParameters, json_or_text
from planfold_graphs.basics.schemas import alternatives
from planfold_graphs.errors import PlanError
from planfold_graphs.plan.model import Step, ToolStep, walk
from planfold_graphs.plan.paths import segments
from planfold_graphs.plan.scanning import scan
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.recipes.places import Path, parts

_CODE = {("calculate", "expression"), ("python", "code"), ("sql", "query")}
_OF_DATA = ("if_", "until", "over")


async def fit_parameters(request: dict[str, Any], plan: Any, backend: Backend) -> None:
    """Keep as typed each parameter that is only used as text, and read the others as JSON."""
    params = request.get("params")
    if not (isinstance(params, TypedParameters) and (plan or request.get("recipe"))):
        return
    try:
        steps = (parse_plan(plan) if plan else (await backend.recipe(request["recipe"])).plan).steps
    except PlanError:  # the request reports it
        return
    schemas = {tool.name: tool.parameters for tool in await backend.tools(with_files=True)}
    for name, text in params.texts.items():
        value = json_or_text(text)
        is_number = type(value) in (int, float)
        # Most numbers read the same either way, and quotes say that it is text.
        if isinstance(value, str) or (is_number and str(value) == text):
            continue
        uses = [use for step in walk(steps) for use in _uses(name, step, schemas)]
        kinds = {kind for use in uses for kind in use}
        # A tool's number is read from text as well.
        is_text = "string" in kinds and kinds <= {"string", "null", *["number"] * is_number}
        is_null = value is None and "null" in kinds
        params[name] = text if is_text and not is_null else value


def _uses(name: str, step: Step, schemas: Mapping[str, Any]) -> Iterator[set[str | None]]:
    """For each reference to the parameter, the types that its place takes. None is any."""
    found = (part for field in step.templates for part in parts(getattr(step, field), (field,)))
    for path, text in found:
        for token in scan(text) if isinstance(text, str) else ():
            inside = segments(token.path) if token.root == "params" else []
            if inside != [name]:
                if inside[:1] == [name] or (token.kind == "filter" and f".{name}" in token.text):
                    yield {None}
            elif path[0] in _OF_DATA or (getattr(step, "tool", None), path[-1]) in _CODE:
                is_quoted = any(text.count(quote, 0, token.start) % 2 for quote in "'\"")
                yield {"string" if is_quoted else None}
            elif isinstance(step, ToolStep) and token.text == text:
                yield _types_at(path[1:], schemas.get(step.tool, {}))
            else:
                yield {"string"}


def _types_at(path: Path, root: dict[str, Any]) -> set[str | None]:
    forms = alternatives(root, root)
    for key in path:
        inner = [
            form.get("items")
            if isinstance(key, int)
            else form.get("properties", {}).get(key, form.get("additionalProperties"))
            for form in forms
            if form.get("type") != "null"
        ]
        forms = [form for one in inner for form in alternatives(one, root)]
    return {"number" if form.get("type") == "integer" else form.get("type") for form in forms}
