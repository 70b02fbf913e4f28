"""Answers, and ends the run with an honest account of how it went."""

from typing import Any

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.events import RunFinished
from planfold_graphs.contract.fields import Citation, RunStatus
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.execution.execution import settle_open_steps
from planfold_graphs.nodes.plan_changes import changes_of
from planfold_graphs.policies.answer_stream import AnswerStream
from planfold_graphs.policies.answering import doubts, gap, without_a_model
from planfold_graphs.prompts.citations import Citing
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.journal import MAX_EVENT_VALUE
from planfold_graphs.state import RunState, Stop, Update


async def synthesize(state: RunState, session: RunContext) -> Update:
    _close_steps(state, session)
    answer = None
    if session.request.goal is None:
        last = state.plan.steps[-1:]
        answer = state.results[last[0].id].output if last else None
    elif _is_worth_a_call(state):
        try:
            async with session.cancel_scope():
                draft = await session.strategy.answer(state, session)
            if draft.objection is not None and state.objection is None and state.stop is None:
                AnswerStream(session.journal).show("")
                return {"objection": draft.objection, "draft": draft.answer, "notes": state.notes}
            answer = draft.answer
        except PlanfoldError as error:
            stop = Stop.of(error)
            state.stop = stop if stop.reason == "cancelled" else state.stop or stop
    return finish(state, session, answer)


def finish(state: RunState, session: RunContext, answer: Any = None) -> Update:
    """End the run with `answer`, or with what there is where it stopped short."""
    _close_steps(state, session)
    request, stop, journal = session.request, state.stop, session.journal
    status: RunStatus = "completed"
    if stop:
        status = "partial" if state.outputs() else "failed"
        status = "cancelled" if stop.reason == "cancelled" else status
    citations: list[Citation] = []
    is_text = request.goal and request.output_schema is None
    if is_text and status == "partial" and not answer:
        answer = without_a_model(state)
    if is_text and isinstance(answer, str):
        answer, citations = Citing(state.results, request).check(answer)
        parts = (answer.strip(), gap(state) if stop else "", doubts(journal))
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
                update={"tool_calls": usage.tool_calls + journal.unlisted_calls}
            ),
            error=stop.error if stop else None,
        )
    )
    return {"status": status, "answer": answer, "stop": stop, "results": state.results}


def _is_worth_a_call(state: RunState) -> bool:
    if state.stop is None:
        return True
    has_run = state.rounds > 1 or any(result.attempts for result in state.results.values())
    return has_run and state.stop.reason not in ("cancelled", "model_error")


def _close_steps(state: RunState, session: RunContext) -> None:
    if session.early:
        session.early.discard()
    if state.stop:
        cause: Any = "budget" if state.stop.reason == "budget" else "stopped"
        reason = shrink(state.stop.error.message, 300)
        settle_open_steps(session, session.journal.run.steps, cause, reason)
        changes_of(state, session)
