"""The steps that are one call: to a tool, to a model, or to a person."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from typing import Any

from planfold_graphs.basics.coercion import coerce
from planfold_graphs.basics.fences import unfenced
from planfold_graphs.basics.values import preview
from planfold_graphs.contract.events import StepRetrying
from planfold_graphs.errors import Error, StepError, rejection
from planfold_graphs.execution.calls import Invocation
from planfold_graphs.execution.owed import uphold_rejection
from planfold_graphs.execution.work import StepWork
from planfold_graphs.plan.model import AskStep, LlmStep, ToolStep
from planfold_graphs.plan.references import (
    Room,
    has_reference,
    is_reference,
    references,
    resolve_args,
)
from planfold_graphs.prompts.evidence import FULL, listed_values
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.entries import CallMarks
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.tools.tool import Args, Tool, bad_arguments


async def run_tool(work: StepWork[ToolStep]) -> Any:
    step = work.step
    uphold_rejection(work)
    if (tool := work.scope.tools.get(step.tool)) is None:
        work.start(tool=step.tool, args=step.args)
        raise StepError(f"The tool {step.tool} is not available.", code="unknown_tool")
    args, fault = await work.sparing_the_loop(lambda: arguments(work, tool))
    call = Invocation(work, tool, args, work.key)
    try:
        output = await call.result(fault)
        work.notes = call.notes
        return output
    finally:
        # Only a write is on record for a call that could not be put together.
        work.marks = call.marks if tool.effect == "write" or not fault else CallMarks()


def arguments(work: StepWork[ToolStep], tool: Tool) -> tuple[Args, StepError | None]:
    """The step's arguments as far as they can be read, and why the rest cannot."""
    args, fault, values = dict(work.step.args), None, work.values
    room = Room()
    for name, template in work.step.args.items():
        try:
            args |= resolve_args({name: template}, values, tool.code_argument, room)
        except StepError as error:
            fault = fault or error
    if not fault and args != work.step.args and (problems := _misread(work.step.args, args, tool)):
        fault = bad_arguments(tool.name, problems)
    return args, fault


def _misread(templates: Args, args: Args, tool: Tool) -> list[str]:
    """Where the lenience that is meant for a model's own words would let a result steer a call."""

    def problems(template: Any, read: Any) -> Iterator[str]:
        if isinstance(template, list | dict) and type(read) is type(template):
            for key in template if isinstance(template, dict) else range(len(template)):
                if isinstance(read, list) or key in read:
                    yield from problems(template[key], read[key])
                elif template[key] is not None:
                    yield f"{key}: {template[key]} is null. For the default, leave {key} out."
        elif (
            isinstance(read, list | dict) and has_reference(template) and not is_reference(template)
        ):
            yield f"{preview(template, 120)} is text. Write a list or an object as one."

    return list(problems(templates, coerce(args, tool.parameters, tool.parameters)))


async def run_llm(work: StepWork[LlmStep]) -> Any:
    step, context = work.step, work.context
    work.start()
    attempts = count(2)

    def on_retry(error: Error) -> None:
        context.journal.add(StepRetrying(step_id=work.path, attempt=next(attempts), error=error))

    values = {"inputs": unquoted_inputs(work), "structured": step.output_schema is not None}
    goal = await work.sparing_the_loop(lambda: work.text(step.prompt))
    request = work.policy_context.prompt("executor", "llm_step", goal=goal, **values)
    request = replace(request, purpose="step", step_id=work.path)
    how = CallOptions(
        key=work.key, retries=step.max_retries, timeout_s=step.timeout_s, on_retry=on_retry
    )
    if step.output_schema is None:
        return unfenced(await context.gateway.text(request, how))
    return await context.gateway.data(request, how, "result", step.output_schema)


async def run_ask(work: StepWork[AskStep]) -> Any:
    work.start()
    decision = await work.ask(keys.question(work.key), "question", work.text(work.step.question))
    if decision.decision == "reject":
        raise rejection("the question", decision.value)
    return decision.value


def unquoted_inputs(work: StepWork[Any]) -> str:
    """The outputs of the dependencies that the step's own text does not already hold."""
    asked_for = work.step.depends_on
    quoted = {root for root, path in references(work.step) if not (path and root in asked_for)}
    unquoted = {} if "deps" in quoted else {n: v for n, v in work.inputs.items() if n not in quoted}
    return listed_values(unquoted, FULL)
