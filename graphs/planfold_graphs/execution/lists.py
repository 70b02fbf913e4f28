"""Results that a step takes for lists, from tools whose lists do not always look like one."""

import re
from collections.abc import Iterator
from typing import Any

from planfold_graphs.basics.schemas import alternatives, resolve
from planfold_graphs.basics.values import to_json
from planfold_graphs.execution.scope import Scope
from planfold_graphs.plan.model import BaseStep, LoopStep, ToolStep
from planfold_graphs.plan.references import names_in

# In a reference: a projection, a filter, a slice, the first or last item, or a function of lists.
_LIST_USE = (
    r"(?<![\w.]){name}\[(?:[*?\]]|0]|-1]|\d*:)"
    r"|\b(?:len|length|sum|avg|min|max|sort|[a-z]+_by)\( *{name} *[,)]"
)


def results_as_lists(step: BaseStep, scope: Scope) -> dict[str, Any]:
    templates = [getattr(step, name) for name in step.templates]
    found = {}
    for name in names_in(templates):
        result = scope.result_of(name)
        tool = scope.tools.get(result.tool or "") if result else None
        if tool and tool.as_list and name in scope:
            is_indexed = re.search(_LIST_USE.format(name=re.escape(name)), to_json(templates))
            if is_indexed or f"${{{name}}}" in _where_a_list_belongs(step, scope):
                found[name] = tool.as_list(scope[name])
    return found


def _where_a_list_belongs(step: BaseStep, scope: Scope) -> Iterator[Any]:
    if isinstance(step, LoopStep):
        yield step.over
    elif isinstance(step, ToolStep) and (tool := scope.tools.get(step.tool)):
        root = tool.parameters
        for name, field in resolve(root, root).get("properties", {}).items():
            if {form.get("type") for form in alternatives(field, root)} - {"null"} == {"array"}:
                yield step.args.get(name)
