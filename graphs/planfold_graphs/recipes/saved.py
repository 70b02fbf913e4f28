"""A recipe as it is kept: with what it relies on in its tools, so that a change is noticed."""

from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from planfold_graphs.basics.coercion import coerce
from planfold_graphs.basics.schemas import Schema, alternatives, mismatches, suggest
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import Issue, PlanError, StepError
from planfold_graphs.plan.model import Plan, Step, ToolStep, walk
from planfold_graphs.plan.paths import segments
from planfold_graphs.plan.references import (
    escape,
    has_reference,
    is_reference,
    map_texts,
    references,
    resolve,
)
from planfold_graphs.recipes.model import Recipe
from planfold_graphs.recipes.parameters import parameters_of
from planfold_graphs.runtime.memory import REMEMBER
from planfold_graphs.tools.tool import Tool


class Reliance(BaseModel):
    """The part of a tool that a plan uses."""

    effect: str
    # For each argument that is given, the JSON types that it takes. None means any.
    arguments: dict[str, list[str] | None] = {}
    # The declared fields of its result that are referred to.
    fields: list[str] = []


class SavedRecipe(BaseModel):
    description: str | None = None
    params: dict[str, Any] = {}
    plan: Plan
    tools: dict[str, Reliance]
    files: list[str] = []

    def shown(self, name: str) -> Recipe:
        required = [used for used in parameters_of(self.plan.steps) if used not in self.params]
        return Recipe(
            name=name,
            description=self.description,
            params=self.params,
            required=required,
            plan=self.plan,
            files=self.files,
        )

    def applied_to(self, request: RunRequest, tools: Mapping[str, Tool]) -> RunRequest:
        """The request with this plan and every parameter. Raises `PlanError`."""
        params = {**self.params, **request.params}
        issues = [*self._parameter_issues(params), *self._tool_issues(tools)]
        if issues := issues or list(_misfits(self.plan.steps, params, tools)):
            raise PlanError(issues)
        return request.model_copy(update={"recipe": None, "plan": self.plan, "params": params})

    def _parameter_issues(self, params: Mapping[str, Any]) -> Iterator[Issue]:
        known = list(dict.fromkeys([*self.params, *parameters_of(self.plan.steps)]))
        for name in params:
            if name not in known:
                hint = suggest(name, known) or f" It has: {', '.join(known) or 'none'}."
                message = f"The recipe has no parameter {name}.{hint}"
                yield Issue(code="unknown_parameter", message=message)
        for name in known:
            if name not in params:
                message = f"The parameter {name} is missing, and has no default. Give it in params."
                yield Issue(code="missing_parameter", message=message)

    def _tool_issues(self, tools: Mapping[str, Tool]) -> Iterator[Issue]:
        for name, relied in self.tools.items():
            if name == REMEMBER and name not in tools:
                message = f"The recipe uses {name}, so the run must name a `memory`."
                yield Issue(code="unknown_tool", message=message)
            elif name not in tools:
                message = f"The recipe needs the tool {name}, which is not here any more."
                yield Issue(code="unknown_tool", message=message)
            elif changes := list(_changes(relied, tools[name], self.plan.steps)):
                message = f"The tool {name} has changed since the recipe was saved"
                fix = "Check the recipe, and save it again."
                yield Issue(code="tool_changed", message=f"{message}: {'; '.join(changes)}. {fix}")


def reliances(steps: list[Step], tools: Mapping[str, Tool]) -> dict[str, Reliance]:
    found: dict[str, Reliance] = {}
    callers = {step.id: step.tool for step in walk(steps) if isinstance(step, ToolStep)}
    for step in walk(steps):
        names = [step.tool] if isinstance(step, ToolStep) else getattr(step, "tools", None) or ()
        for name in names:
            relied = found.setdefault(name, Reliance(effect=tools[name].effect))
            given = getattr(step, "args", ())
            relied.arguments |= {argument: _types(tools[name], argument) for argument in given}
    for root, path in (reference for step in walk(steps) for reference in references(step)):
        if (name := callers.get(root, "")) and (keys := segments(path)):
            field = str(keys[0])
            if field in _fields(tools[name].returns) and field not in found[name].fields:
                found[name].fields.append(field)
    return found


def _changes(relied: Reliance, tool: Tool, steps: list[Step]) -> Iterator[str]:
    """A new optional argument, a wider type or another description harms no recipe."""
    if tool.effect != relied.effect:
        yield f"its effect was `{relied.effect}` and is `{tool.effect}`"
    taken = _fields(tool.parameters)
    for argument, before in relied.arguments.items():
        now = _types(tool, argument)
        if argument not in taken and tool.parameters.get("additionalProperties") is False:
            yield f"it does not take {argument} now"
        elif before and now and not set(before) <= {*now, *["integer"] * ("number" in now)}:
            yield f"{argument} was of type {' or '.join(before)}, and is of {' or '.join(now)}"
    calls = [s.args for s in walk(steps) if isinstance(s, ToolStep) and s.tool == tool.name]
    for argument in tool.parameters.get("required", ()):
        if any(argument not in args for args in calls):
            yield f"it now needs {argument}"
    if returned := _fields(tool.returns):
        yield from (
            f"its result has no {field}" for field in relied.fields if field not in returned
        )


def _types(tool: Tool, argument: str) -> list[str] | None:
    branches = alternatives(_fields(tool.parameters).get(argument), tool.parameters)
    types = [branch.get("type") for branch in branches]
    return None if None in types else sorted({str(name) for name in types})


def _fields(schema: Schema | None) -> dict[str, Any]:
    branches = alternatives(schema, schema or {})
    return {name: one for branch in branches for name, one in branch.get("properties", {}).items()}


def _misfits(
    steps: list[Step], params: Mapping[str, Any], tools: Mapping[str, Tool]
) -> Iterator[Issue]:
    """A value that its tool would refuse is found now, and not after earlier steps' writes."""

    def filled(text: str) -> Any:
        try:
            return escape(resolve(text, {"params": params})) if is_reference(text) else text
        except StepError:  # it refers to a step
            return text

    for step in walk(steps):
        if isinstance(step, ToolStep) and parameters_of([step]):
            schema = tools[step.tool].parameters
            args = coerce(map_texts(step.args, filled), schema, schema)
            for problem in mismatches(args, schema, has_reference):
                message = f"With these parameters, the arguments of {step.tool}: {problem}"
                yield Issue(step_id=step.id, code="bad_arguments", message=message)
