"""Answers, and ends the run with an honest account of how it went."""

from typing import Any

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.events import RunFinished
from planfold_graphs.contract.fields import Citation, RunStatus, SkipCause
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.execution.execution import settle_open_steps
from planfold_graphs.policies.answer_stream import AnswerStream
from planfold_graphs.policies.answering import missing_work, unknown_writes, without_a_model
from planfold_graphs.prompts.citations import CitationChecker
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.journal import MAX_EVENT_VALUE
from planfold_graphs.state import RunState, Stop, Update
from planfold_graphs.strategy import Strategy


async def synthesize(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    own, answer, stop = _with_steps_closed(state, context).for_policy(), None, state.stop
    if context.request.goal is None:
        last = own.plan.steps[-1:]
        answer = own.results[last[0].id].output if last else None
    elif _is_worth_a_call(own):
        try:
            async with context.cancel_scope():
                draft = await strategy.answer(own, strategy.context(context))
            answer, lack = draft.answer, draft.missing_evidence
            if lack is not None and state.missing_evidence is None and stop is None:
                AnswerStream(context.journal).show("")
                return {"missing_evidence": lack, "draft": answer, "notes": own.notes}
        except PlanfoldError as error:
            ended = Stop.of(error)
            stop = ended if ended.reason == "cancelled" else stop or ended
    return finish(own.model_copy(update={"stop": stop}), context, answer)


def finish(state: RunState, context: RunContext, answer: Any = None) -> Update:
    """End the run with `answer`, or with what there is where it stopped short."""
    state = _with_steps_closed(state, context)
    request, stop, journal = context.request, state.stop, context.journal
    status: RunStatus = "completed"
    if stop:
        status = "partial" if state.outputs() else "failed"
        status = "cancelled" if stop.reason == "cancelled" else status
    citations: list[Citation] = []
    is_text = request.goal and request.output_schema is None
    if is_text and status == "partial" and not answer:
        answer = without_a_model(state)
    if is_text and isinstance(answer, str):
        answer, citations = CitationChecker(state.results, request).check(answer)
        parts = (
            answer.strip(),
            missing_work(state) if stop else "",
            unknown_writes(journal.ledger),
        )
        answer = "\n\n".join(filter(None, parts))
    is_streamed = isinstance(answer, str) and (
        request.goal or shrink(answer, MAX_EVENT_VALUE) is answer
    )
    AnswerStream(journal).show(answer if is_streamed else "")
    usage = journal.run.usage
    journal.add(
        RunFinished(
            status=status,
            stop_reason=stop.reason if stop else "answered",
            answer=answer,
            citations=citations,
            usage=usage.model_copy(
                update={"tool_calls": usage.tool_calls + journal.uncounted_calls}
            ),
            error=stop.error if stop else None,
        )
    )
    return {"status": status, "answer": answer, "stop": stop}


def _is_worth_a_call(state: RunState) -> bool:
    if state.stop is None:
        return True
    has_run = state.rounds > 1 or any(result.attempts for result in state.results.values())
    return has_run and state.stop.reason not in ("cancelled", "model_error")


def _with_steps_closed(state: RunState, context: RunContext) -> RunState:
    context.drop_early_calls()
    if state.stop:
        cause: SkipCause = "budget" if state.stop.reason == "budget" else "stopped"
        reason = shrink(state.stop.error.message, 300)
        settle_open_steps(context, context.journal.run.steps, cause, reason)
    return state.model_copy(update=context.journal.view())
