"""The steps that are one call: to a tool, to a model, or to a person."""

from itertools import count
from typing import Any

from planfold_graphs.contract.events import Event, StepRetrying, StepStarted
from planfold_graphs.errors import Error, StepError
from planfold_graphs.execution.attempt import Attempt, rejection
from planfold_graphs.execution.calls import Call
from planfold_graphs.llm.model import ModelRequest
from planfold_graphs.plan.model import AskStep, LlmStep, ToolStep
from planfold_graphs.plan.references import references, resolve_args
from planfold_graphs.policies.recalling import recalled
from planfold_graphs.prompts import conversation
from planfold_graphs.prompts.evidence import FULL, listed_values
from planfold_graphs.runtime.gateway import Asking
from planfold_graphs.tools.invocation import shown
from planfold_graphs.tools.tool import Args


async def run_tool(work: Attempt[ToolStep]) -> Any:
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
        call = Call(
            work=work,
            tool=tool,
            args=args,
            key=work.key,
            announce=announce,
            timeout_s=step.timeout_s,
            is_approved=work.scope.is_approved,
        )
        return await call.result()
    except StepError as error:
        if error.code != "rejected":
            work.start(tool=step.tool, args=shown(args))
        raise
    finally:
        work.call.update(call.marks if call else {})


async def run_llm(work: Attempt[LlmStep]) -> Any:
    step, session = work.step, work.session
    work.start()
    attempts = count(2)

    def on_retry(error: Error) -> None:
        session.journal.add(StepRetrying(step_id=work.path, attempt=next(attempts), error=error))

    messages = conversation(
        "llm_step",
        prompt=work.text(step.prompt),
        memory=recalled(session),
        inputs=unquoted_inputs(work),
        structured=step.output_schema is not None,
    )
    request = ModelRequest(role="executor", purpose="step", step_id=work.path, messages=messages)
    asking = Asking(
        key=work.key, retries=step.max_retries, timeout_s=step.timeout_s, on_retry=on_retry
    )
    if step.output_schema is None:
        return await session.gateway.text(request, asking)
    return await session.gateway.data(request, asking, "result", step.output_schema)


async def run_ask(work: Attempt[AskStep]) -> Any:
    work.start()
    decision = await work.ask(f"ask/{work.key}", "question", work.text(work.step.question))
    if decision.decision == "reject":
        raise rejection("the question", decision)
    return decision.value


def unquoted_inputs(work: Attempt[Any]) -> str:
    """The outputs of the dependencies that the step's own text does not already hold."""
    asked_for = work.step.depends_on
    quoted = {root for root, path in references(work.step) if not (path and root in asked_for)}
    unquoted = {} if "deps" in quoted else {n: v for n, v in work.inputs.items() if n not in quoted}
    return listed_values(unquoted, FULL)
