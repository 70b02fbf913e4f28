"""The steps that are one call: to a tool, to a model, or to a person."""

from itertools import count
from typing import Any

from planfold_graphs.contract.events import Event, StepRetrying, StepStarted
from planfold_graphs.errors import Error, StepError
from planfold_graphs.execution.calls import Invocation
from planfold_graphs.execution.work import StepWork
from planfold_graphs.llm.model import ModelRequest
from planfold_graphs.plan.model import AskStep, LlmStep, ToolStep
from planfold_graphs.plan.references import references, resolve_args
from planfold_graphs.prompts import conversation
from planfold_graphs.prompts.evidence import FULL, listed_values
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.runtime.ledger import CallMarks
from planfold_graphs.runtime.people import rejection
from planfold_graphs.tools.invocation import shown
from planfold_graphs.tools.tool import Args


async def run_tool(work: StepWork[ToolStep]) -> Any:
    step = work.step
    args, call = step.args, None

    def announce(attempt: int, args: Args, error: Error | None) -> Event:
        details: dict[str, Any] = {"step_id": work.path, "tool": step.tool, "args": args}
        if error:
            return StepRetrying(attempt=attempt, error=error, **details)
        return StepStarted(kind="tool", **details)

    try:
        if (tool := work.scope.tools.get(step.tool)) is None:
            raise StepError(f"The tool {step.tool} is not available.", code="unknown_tool")
        args = resolve_args(step.args, work.values, tool.code_argument)
        call = Invocation(work, tool, args, work.key, announce)
        return await call.result()
    except StepError as error:
        if error.code != "rejected":
            work.start(tool=step.tool, args=shown(args))
        raise
    finally:
        work.marks = call.marks if call else CallMarks()


async def run_llm(work: StepWork[LlmStep]) -> Any:
    step, context = work.step, work.context
    work.start()
    attempts = count(2)

    def on_retry(error: Error) -> None:
        context.journal.add(StepRetrying(step_id=work.path, attempt=next(attempts), error=error))

    messages = conversation(
        "llm_step",
        prompt=work.text(step.prompt),
        memory=work.policy_context.recalled,
        inputs=unquoted_inputs(work),
        structured=step.output_schema is not None,
    )
    request = ModelRequest(role="executor", purpose="step", step_id=work.path, messages=messages)
    how = CallOptions(
        key=work.key, retries=step.max_retries, timeout_s=step.timeout_s, on_retry=on_retry
    )
    if step.output_schema is None:
        return await context.gateway.text(request, how)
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
