"""Checks a plan before it runs, and reports its issues together."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from pydantic import ValidationError

from planfold_graphs.basics.coercion import coerce
from planfold_graphs.basics.limits import ISSUES
from planfold_graphs.basics.schemas import mismatches, schema_problem, suggest
from planfold_graphs.errors import Issue, PlanError, StepError
from planfold_graphs.plan import expressions, references
from planfold_graphs.plan.model import (
    KINDS,
    RESERVED,
    AgentStep,
    ConditionStep,
    LlmStep,
    LoopStep,
    Plan,
    Step,
    SubtaskStep,
    ToolStep,
    count_steps,
    walk,
)
from planfold_graphs.plan.order import cycles
from planfold_graphs.plan.paths import segments
from planfold_graphs.plan.result_fields import unknown_fields
from planfold_graphs.plan.scanning import NAME
from planfold_graphs.tools.tool import Tool

MAX_NESTING = 10


@dataclass(frozen=True, kw_only=True)
class PlanBounds:
    """The tools, names, kinds and size that a plan may use."""

    tools: Mapping[str, Tool]
    # Tools that exist but that this run or subtask may not call.
    out_of_scope: Collection[str] = ()
    # Names beside the plan's own ids that have a value: finished steps, a loop's item.
    known: Collection[str] = ()
    # The steps of the thread's earlier runs that have a result.
    earlier: Collection[str] = ()
    # None where the parameters are not known yet.
    params: Mapping[str, Any] | None = field(default_factory=dict)
    kinds: Collection[str] = KINDS
    max_steps: int = 10_000
    # What a person would change to allow more.
    max_steps_name: str = "ceilings.max_steps"
    subtask_levels: int = 3
    checks: Sequence[Callable[[Plan], Iterable[Issue]]] = ()


def parse_plan(data: Any) -> Plan:
    """A plan from JSON data: an object with `steps`, or the list alone. Raises `PlanError`."""
    data = {"steps": data} if isinstance(data, list) else data
    try:
        return Plan.model_validate(data)
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)
        raise PlanError(_first(_format_issue(data, detail) for detail in details)) from None


def find_issues(data: Any, bounds: PlanBounds) -> list[Issue]:
    """The issues of a plan, or of data that was meant to be one."""
    if (count := count_steps(data)) > bounds.max_steps:
        most = f"{bounds.max_steps} (`{bounds.max_steps_name}`)"
        message = f"The plan has {count} steps and may have {most}. A loop counts its steps once."
        return [Issue(code="too_many_steps", message=message)]
    try:
        plan = parse_plan(data)
    except PlanError as error:
        return _first(chain(error.issues, _issues_of_readable_steps(data, bounds)))
    checked = (issue for check in bounds.checks for issue in check(plan))
    return _first(_issues(plan.steps, bounds)) or _first(checked)


def _first(issues: Iterable[Issue]) -> list[Issue]:
    if len(found := list(islice(issues, ISSUES + 1))) > ISSUES:
        message = f"There are more issues than {ISSUES}, the limit for one reply. Mend these first."
        found[-1] = Issue(code="too_many_issues", message=message)
    return found


def validated(data: Any, bounds: PlanBounds) -> Plan:
    if issues := find_issues(data, bounds):
        raise PlanError(issues)
    return parse_plan(data)


def _format_issue(data: Any, detail: Mapping[str, Any]) -> Issue:
    step_id, place = None, []
    for key in detail["loc"]:
        if str(key).startswith("<"):  # the tag of a step's kind
            continue
        place.append(str(key))
        in_list = isinstance(data, list) and isinstance(key, int)
        data = data[key] if in_list else data.get(key) if isinstance(data, dict) else None
        if in_list and isinstance(data, dict) and isinstance(data.get("id"), str):
            step_id, place = data["id"], []
    name = ".".join(place)
    message = {
        "missing": f"`{name}` is missing.",
        "extra_forbidden": f"`{name}` is not a field here.{suggest(name, _FIELDS)}",
        "model_type": f"{name or 'The plan'} must be a JSON object.",
    }.get(detail["type"]) or f"{name}: {detail['msg']}.".removeprefix(": ")
    return Issue(step_id=step_id, code="malformed", message=message.replace("Value error, ", ""))


_FIELDS = {*ToolStep.model_fields, *LlmStep.model_fields, *AgentStep.model_fields} | {
    *LoopStep.model_fields,
    *("if", "then", "else", "question"),
}


def _issues_of_readable_steps(data: Any, bounds: PlanBounds) -> Iterator[Issue]:
    listed = data.get("steps") if isinstance(data, dict) else data
    steps, unreadable = [], []
    for item in listed if isinstance(listed, list) else []:
        try:
            steps += parse_plan([item]).steps
        except PlanError:
            unreadable += [str(item.get("id"))] if isinstance(item, dict) else []
    yield from _issues(steps, replace(bounds, known=[*bounds.known, *unreadable]))


def _issues(steps: list[Step], bounds: PlanBounds) -> Iterator[Issue]:
    ids = Counter(step.id for step in walk(steps))
    for step_id, count in ids.items():
        if count > 1:
            message = f"{count} steps have the id {step_id}. Give each its own."
            yield Issue(step_id=step_id, code="duplicate_id", message=message)
    visible = {*bounds.known, *bounds.earlier, *_ids_in_scope(steps)}
    yield from _block_issues(steps, visible, ids, bounds, 1)
    yield from unknown_fields(steps, bounds.tools)
    self_listing = {step.id for step in walk(steps) if step.id in step.depends_on}
    for cycle in cycles(steps, ignored=[id_ for id_, count in ids.items() if count > 1]):
        message = f"Steps wait for each other: {' -> '.join(cycle)}. Remove one dependency."
        if len(set(cycle)) == 1 and cycle[0] in self_listing:
            message = f"It lists itself in depends_on. Take {cycle[0]} out of that list."
        elif len(set(cycle)) == 1:
            message = "It waits for its own result. Write the value out, or refer to another step."
        yield Issue(step_id=cycle[0], code="cycle", message=message)


def _ids_in_scope(steps: list[Step]) -> set[str]:
    return {step.id for step in walk(steps, into_loops=False)}


def _block_issues(
    steps: list[Step], visible: set[str], ids: Collection[str], bounds: PlanBounds, nesting: int
) -> Iterator[Issue]:
    for step in steps:
        inner = own = visible
        if isinstance(step, LoopStep):
            inner = visible | _ids_in_scope(step.steps)
            inner |= {"index", "item" if step.until is None else "previous"}
            own = visible if step.until is None else inner
        found = chain(
            _step_problems(step, bounds), _dependency_problems(step, visible, own, ids, bounds)
        )
        problems = list(islice(found, ISSUES + 1))
        if step.blocks and nesting == MAX_NESTING:
            problems.append(("too_deep", f"Steps may be nested {MAX_NESTING} deep at most."))
        elif step.blocks:
            yield from _block_issues(step.children, inner, ids, bounds, nesting + 1)
        for code, message in dict.fromkeys(problems):
            yield Issue(step_id=step.id, code=code, message=message)


Problems = Iterator[tuple[str, str]]


def _step_problems(step: Step, bounds: PlanBounds) -> Problems:
    if not re.fullmatch(NAME, step.id) or len(step.id) > 100:
        yield "bad_id", "An id is up to 100 letters, digits and _, and starts with no digit."
    elif step.id in RESERVED:
        yield "bad_id", f"{step.id} is a reserved name. Choose another id."
    if step.kind not in bounds.kinds:
        yield "kind_not_allowed", f"Use only these kinds of step: {', '.join(bounds.kinds)}."
    match step:
        case ToolStep():
            yield from _tool_problems([step.tool], bounds)
            if step.tool in bounds.tools:
                yield from _argument_problems(step, bounds.tools[step.tool])
        case LlmStep(output_schema=dict(schema)):
            if problem := schema_problem(schema):
                yield "bad_schema", f"output_schema: {problem}."
        case AgentStep() | SubtaskStep():
            yield from _tool_problems(step.tools or [], bounds)
            if step.kind == "subtask" and bounds.subtask_levels < 1:
                yield "too_deep", "A subtask here would pass max_depth. Use other kinds of step."
        case ConditionStep(if_=source) | LoopStep(until=str(source)):
            try:
                expressions.parse(references.bind(source))
            except StepError as error:
                yield "bad_condition", str(error)
        case LoopStep(over=str(over)) if not references.is_reference(over):
            yield "bad_loop", "`over` must be a list, or one reference such as ${s1.rows}."


def _tool_problems(names: list[str], bounds: PlanBounds) -> Problems:
    for name in names:
        if name in bounds.tools:
            continue
        listed = ", ".join(list(bounds.tools)[:12]) + ("…" if len(bounds.tools) > 12 else "")
        hint = suggest(name, bounds.tools) or f" The tools here are: {listed or 'none'}."
        if name in bounds.out_of_scope:
            yield "tool_out_of_scope", f"The tool {name} may not be used here.{hint}"
        else:
            yield "unknown_tool", f"There is no tool {name}.{hint}"


def _argument_problems(step: ToolStep, tool: Tool) -> Problems:
    args = coerce(step.args, tool.parameters, tool.parameters)
    for problem in mismatches(args, tool.parameters, references.has_reference):
        yield "bad_arguments", f"Arguments of {tool.name}: {problem}"


def _dependency_problems(
    step: Step, visible: set[str], referable: set[str], ids: Collection[str], bounds: PlanBounds
) -> Problems:
    def unknown(name: str) -> str:
        if name in ids:
            return f"{name} is inside a loop. Refer to the loop, whose output holds its results."
        if name in RESERVED:
            return f"{name} has no value here; loops give item, index and previous to their steps."
        return f"There is no step {name}.{suggest(name, visible - {step.id})}"

    for name in dict.fromkeys(step.depends_on):
        if name not in visible or name in RESERVED:
            yield "unknown_dependency", unknown(name)
    for problem in references.reference_problems(step):
        yield "bad_reference", problem
    for name, path in dict.fromkeys(references.references(step)):
        if name == "params":
            wanted = [str(key) for key in segments(path)[:1]]
            if wanted and bounds.params is not None and wanted[0] not in bounds.params:
                hint = suggest(wanted[0], bounds.params) or " Give it in params."
                yield "unknown_parameter", f"There is no parameter {wanted[0]}.{hint}"
        elif name != "deps" and name not in referable:
            yield "unknown_reference", unknown(name)
