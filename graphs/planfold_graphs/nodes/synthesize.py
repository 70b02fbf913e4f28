"""Answers, and ends the run with an honest account of how it went."""

from contextlib import suppress
from typing import Any

from planfold_graphs.basics.values import sentences, shrink
from planfold_graphs.contract.events import RunFinished
from planfold_graphs.contract.fields import (
    HANDED_BACK,
    MAX_EVENT_VALUE,
    Citation,
    RunStatus,
    SkipCause,
)
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import PlanfoldError, StoreError
from planfold_graphs.execution.settling import settle_open_steps
from planfold_graphs.plan.references import map_texts
from planfold_graphs.policies.answer_stream import AnswerStream
from planfold_graphs.policies.shortfall import account_of_writes, missing_work, without_a_model
from planfold_graphs.prompts.prompter import Prompter, handed_back
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.seen_shapes import learn_shapes
from planfold_graphs.state import RunState, Stop, Update
from planfold_graphs.strategy import Strategy


async def synthesize(state: RunState, context: RunContext, strategy: Strategy) -> Update:
    own, answer, stop = _with_steps_closed(state, context).for_policy(), None, state.stop
    if context.request.goal is None:
        last = own.plan.steps[-1:]
        answer = own.results[last[0].id].output if last else None
    elif _is_worth_a_call(own, context.request):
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
    elif (
        strategy.best_so_far
        and stop
        and stop.reason != "cancelled"
        and context.request.output_schema is None
    ):
        answer = strategy.best_so_far(own, context.journal)
    with suppress(StoreError):  # the run has no need of them
        await learn_shapes(context.config, context.owner, context.journal)
    return finish(own.model_copy(update={"stop": stop}), context, answer)


def finish(state: RunState, context: RunContext, answer: Any = None) -> Update:
    """End the run with `answer`, or with what there is where it stopped short."""
    state = _with_steps_closed(state, context)
    request, stop, journal = context.request, state.stop, context.journal
    is_text = request.goal and request.output_schema is None
    if is_text and isinstance(answer, str) and (said := handed_back(answer)):
        answer, stop = said.error.message, stop or said
    status, citations = _status(state, stop), list[Citation]()
    is_handed_back = stop is not None and stop.reason in HANDED_BACK
    if stop and is_handed_back:
        answer = answer or stop.error.message
    elif is_text and stop and status != "cancelled" and not answer:
        answer = without_a_model(state) if _has_run(state) else None
    prompter = Prompter(request, journal, context.gateway, context.history)
    if request.output_schema is not None and not (request.cite or is_handed_back):
        answer, citations = _without_marks(answer, prompter)
    if is_text and isinstance(answer, str):
        answer, citations = prompter.citation_checker().check(answer, with_marks=request.cite)
        missing = missing_work(state) if stop and not is_handed_back else ""
        is_short = missing or journal.ledger.outstanding()
        owed = account_of_writes(journal.ledger) if is_short else ""
        answer = "\n\n".join(filter(None, (answer.strip(), sentences(missing, owed))))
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
            writes=[write.for_event() for write in journal.run.writes],
            artifacts=journal.run.artifacts,
            usage=usage.model_copy(
                update={"tool_calls": usage.tool_calls + journal.uncounted_calls}
            ),
            error=stop.error if stop and not is_handed_back else None,
        )
    )
    return {"status": status, "answer": answer, "stop": stop}


def _without_marks(answer: Any, prompter: Prompter) -> tuple[Any, list[Citation]]:
    """A structured answer is asked for no citations, but may copy those of a draft or a turn."""
    checker, found = prompter.citation_checker(), list[Citation]()

    def stripped(text: str) -> str:
        bare, cited = checker.check(text, with_marks=False)
        found.extend(one for one in cited if one not in found)
        return bare if cited else text

    return map_texts(answer, stripped), found


def _status(state: RunState, stop: Stop | None) -> RunStatus:
    if stop is None:
        return "completed"
    if stop.reason == "cancelled":
        return "cancelled"
    return "partial" if state.outputs() or stop.reason in HANDED_BACK else "failed"


def _is_worth_a_call(state: RunState, request: RunRequest) -> bool:
    """A model that has no evidence could only make its answer up."""
    if state.stop is None:
        return True
    if state.stop.reason in HANDED_BACK and request.output_schema is not None:
        return False  # no value of the schema would be true
    return bool(state.outputs()) and state.stop.reason not in ("cancelled", "model_error")


def _has_run(state: RunState) -> bool:
    return state.rounds > 1 or any(result.attempts for result in state.results.values())


def _with_steps_closed(state: RunState, context: RunContext) -> RunState:
    context.drop_early_calls()
    if state.stop:
        cause: SkipCause = "budget" if state.stop.reason == "budget" else "stopped"
        reason = shrink(state.stop.error.message, 300)
        settle_open_steps(context, context.journal.run.steps, cause, reason)
    return state.model_copy(update=context.journal.view())
