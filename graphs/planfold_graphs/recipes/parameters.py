"""Turning a plan's values into parameters. Where that would be a guess, the caller must choose."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview, to_json, to_text
from planfold_graphs.errors import RequestError
from planfold_graphs.plan.model import Step, ToolStep, walk
from planfold_graphs.plan.paths import segments
from planfold_graphs.plan.references import references, resolve
from planfold_graphs.plan.scanning import NAME
from planfold_graphs.recipes.places import (
    Place,
    as_number,
    mentions,
    parts,
    places_of,
    with_reference,
)
from planfold_graphs.tools.tool import Tool

_MOST_LISTED = 20


def parameters_of(steps: Iterable[Step]) -> list[str]:
    """The names of the parameters that these steps refer to."""
    paths = (path for step in walk(steps) for root, path in references(step) if root == "params")
    return list(dict.fromkeys(str(key) for path in paths for key in segments(path)[:1]))


def with_parameters(
    steps: list[Step],
    params: Mapping[str, Any],
    at: Mapping[str, str | list[str]],
    tools: Mapping[str, Tool],
) -> tuple[list[Step], dict[str, Any]]:
    """The steps with references in the place of these values, and each parameter's default."""
    if stray := next((name for name in at if name not in params), None):
        raise RequestError(f"`at` names {stray}, which is not in `params`.{suggest(stray, params)}")
    defaults, known = dict(params), parameters_of(steps)
    # Named places go first, and "New York" before "York".
    for name in sorted(params, key=lambda name: (name not in at, -len(to_text(params[name])))):
        if name in known and name not in at:
            continue
        if not re.fullmatch(NAME, name):
            rule = "Use letters, digits and _, with no digit first."
            raise RequestError(f"{preview(name, 100)} cannot be a parameter's name. {rule}")
        value = params[name]
        found = [place for step in walk(steps) for place in places_of(value, step, tools)]
        if not found:
            raise _matches_nothing(name, value, steps)
        places = _picked(name, found, at[name]) if name in at else _undoubted(name, found)
        steps = _lifted(steps, name, value, places)
        defaults[name] = _default(value, places)
    return steps, defaults


def changed(steps: list[Step], change: Callable[[Step], Step]) -> list[Step]:
    """`steps` with `change` applied to each, and to the steps inside each."""
    return [
        change(s.model_copy(update={name: changed(getattr(s, name), change) for name in s.blocks}))
        for s in steps
    ]


def _matches_nothing(name: str, value: Any, steps: list[Step]) -> RequestError:
    calls = (step for step in walk(steps) if isinstance(step, ToolStep))
    texts = {found for step in calls for _, found in parts(step.args) if isinstance(found, str)}
    hint = suggest(to_text(value)[:200], (text for text in texts if len(text) <= 200))
    why = hint or " A value that a step takes from another step's result cannot be a parameter."
    message = f"The value of {name}, {preview(value, 200)}, matches nothing in the plan.{why}"
    return RequestError(message, code="unmatched_parameter")


def _picked(name: str, found: list[Place], at: str | list[str]) -> list[Place]:
    wanted = [at] if isinstance(at, str) else at
    spelt = [str(place) for place in found]
    if not (wanted and set(wanted) <= set(spelt)):
        wrong = preview([text for text in wanted if text not in spelt], 200)
        message = f"The value of {name} is not at {wrong}. It is at {_listed(found)}."
        raise RequestError(message, code="unmatched_parameter")
    return [place for place in found if str(place) in wanted]


def _undoubted(name: str, found: list[Place]) -> list[Place]:
    named = [place for place in found if not place.is_mention]
    if len({place.argument for place in named}) > 1:
        doubt = "arguments of different names"
    elif any(len(place.spans) > 1 for place in named):
        doubt = "more than one part of a text"
    else:
        return found
    example = to_json({name: [str(named[0])]})
    raise RequestError(
        f"The value of {name} stands in {doubt}: {_listed(found)}. "
        f"Say in `at` which places are {name}, as in {example}.",
        code="ambiguous_parameter",
    )


def _listed(places: list[Place]) -> str:
    more = f" and {len(places) - _MOST_LISTED} more" if len(places) > _MOST_LISTED else ""
    return ", ".join(map(str, places[:_MOST_LISTED])) + more


def _lifted(steps: list[Step], name: str, value: Any, places: list[Place]) -> list[Step]:
    by_step: dict[str, list[Place]] = {}
    for place in places:
        by_step.setdefault(place.step_id, []).append(place)
        if any(place.found[:start].endswith("$") for start, _ in place.spans):
            raise RequestError(
                f"At {place} the value of {name} follows a $, where no reference can stand. "
                "Name its other places in `at`, or reword the plan.",
                code="ambiguous_parameter",
            )

    def lift(step: Step) -> Step:
        for place in by_step.get(step.id, ()):
            step = with_reference(step, place, f"${{params.{name}}}")
        # These take no references, and would go on speaking of the default.
        texts = {"description": step.description, "expect": step.expect}
        stale = [field for field, text in texts.items() if text and mentions(text, value)]
        return step.model_copy(update=dict.fromkeys(stale)) if step.id in by_step else step

    return changed(steps, lift)


def _default(value: Any, places: list[Place]) -> Any:
    """The value in the type that the plan had it in."""
    if any(place.is_operand for place in places):
        return as_number(value)
    return next((resolve(place.found, {}) for place in places if not place.spans), value)
