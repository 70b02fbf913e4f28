"""Where the work can go on from its results: the tools that take what they hold."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from planfold_graphs.plan.model import Step
from planfold_graphs.plan.paths import is_index, parsed_if_json, segments
from planfold_graphs.plan.references import references
from planfold_graphs.tools.tool import Tool

_LEVELS = 4
_MOST_LEADS = 5


def leads(
    tools: Mapping[str, Tool], values: Mapping[str, Any], tried: Collection[str]
) -> list[str]:
    """The untried reads whose required arguments are all named like fields of `values`.

    No write is offered: that its arguments are at hand is no reason to make it.
    """
    fields = {name for value in values.values() for name in _names(parsed_if_json(value), _LEVELS)}
    found = [
        f"{name}({', '.join(required)})"
        for name, tool in tools.items()
        if tool.effect == "read" and name not in tried
        if (required := tool.parameters.get("required")) and fields.issuperset(required)
    ]
    return found[:_MOST_LEADS]


def has_its_fields(step: Step, values: Mapping[str, Any]) -> bool:
    """Whether each field that the step refers to is somewhere in the value that it points into."""
    return all(
        field in _names(parsed_if_json(values.get(name)), _LEVELS)
        for name, path in references(step)
        for field in segments(path)[-1:]
        if isinstance(field, str) and not is_index(field)
    )


def _names(value: Any, levels: int) -> Iterator[str]:
    if levels and isinstance(value, dict):
        for name, inner in value.items():
            yield name
            yield from _names(inner, levels - 1)
    elif levels and isinstance(value, list) and value:
        yield from _names(value[0], levels - 1)
