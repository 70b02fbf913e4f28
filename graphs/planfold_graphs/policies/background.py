"""What the caller said beside the goal, and what its memory holds, for the prompts."""

from typing import Any

from planfold_graphs.policies.recalling import recalled
from planfold_graphs.runtime.context import RunContext


def background(session: RunContext) -> list[tuple[str, Any]]:
    return [*recalled(session), *stated(session)]


def stated(session: RunContext) -> list[tuple[str, Any]]:
    request = session.request
    parts = {
        "Context": request.context,
        "Constraints": request.constraints,
        "Resources": request.resources,
        "Parameters": request.params,
        "Success criteria": request.success_criteria,
    }
    return [(title, value) for title, value in parts.items() if value not in (None, "", [], {})]
