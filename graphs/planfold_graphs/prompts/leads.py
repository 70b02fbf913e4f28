"""Where the work can go on from its results: the tools that take what they hold."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from planfold_graphs.plan.paths import parsed_if_json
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


def _names(value: Any, levels: int) -> Iterator[str]:
    if levels and isinstance(value, dict):
        for name, inner in value.items():
            yield name
            yield from _names(inner, levels - 1)
    elif levels and isinstance(value, list) and value:
        yield from _names(value[0], levels - 1)
