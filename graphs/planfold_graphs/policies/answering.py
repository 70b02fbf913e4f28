"""Writing the answer from the evidence."""

from dataclasses import replace

from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.policies.answer_stream import AnswerStream
from planfold_graphs.policies.shortfall import account_of_writes, undone_and_why
from planfold_graphs.prompts.evidence import BRIEF, FULL, Evidence, evidence, fenced
from planfold_graphs.prompts.prompter import lack_in
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Draft, PolicyContext


async def from_evidence(state: RunState, context: PolicyContext) -> Draft:
    if state.missing_evidence is not None and state.draft:
        return Draft(state.draft)
    # A structured or a partial answer has no way to ask for more, so it gets all there is.
    size = FULL if context.request.output_schema or state.stop else BRIEF
    shown = evidence(state.plan.steps, state.results, size=size)
    draft = await _write(state, context, shown, "answer")
    is_short = draft.missing_evidence is not None and shown.is_cut and size < FULL
    if is_short and context.budget.calls_left >= 0:
        whole = evidence(state.plan.steps, state.results, size=FULL)
        return await _write(state, context, whole, "answer.full") if whole != shown else draft
    return draft


async def in_one_call(state: RunState, context: PolicyContext, shown: str) -> Draft:
    """The answer that a model writes from `shown`. It gets no second try at what it lacks."""
    if state.missing_evidence is not None:
        return Draft(state.draft)
    return await _write(state, context, Evidence(fenced(shown)), "answer")


async def as_stated(state: RunState, context: PolicyContext, text: str) -> Draft:
    """An answer that the strategy has already. Only an `output_schema` takes a call."""
    if context.request.output_schema is None:
        return Draft(text)
    return await in_one_call(state, context, f"The answer, in words: {text}")


async def _write(state: RunState, context: PolicyContext, shown: Evidence, name: str) -> Draft:
    schema, how = (
        context.request.output_schema,
        CallOptions(key=keys.at(state, name), may_be_last=True),
    )
    request = context.answer_request(
        shown,
        may_object=context.answer_may_object,
        structured=schema is not None,
        shortfall=state.stop.error.message if state.stop else "",
        handed_back=state.stop.reason if state.stop and state.stop.reason in HANDED_BACK else None,
        undone=undone_and_why(state) if state.stop else [],
        writes=account_of_writes(context.journal.ledger, with_made=True) if state.stop else "",
        can_go_on=context.can_replan and context.budget.calls_left >= 2,
    )
    if schema is not None:
        return Draft(await context.gateway.data(request, how, "answer", schema))
    text = await context.gateway.text(request, replace(how, listener=answer_stream(context)))
    return as_draft(text)


def as_draft(text: str) -> Draft:
    """A model's answer, which may say what it lacks."""
    if lack := lack_in(text):
        what, rest = lack
        return Draft(rest, what or "the model did not say what")
    return Draft(text)


def answer_stream(context: PolicyContext) -> AnswerStream:
    checker, cite = context.citation_checker(), context.request.cite
    return AnswerStream(context.journal, lambda text: checker.check(text, with_marks=cite)[0])
