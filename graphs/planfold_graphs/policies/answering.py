"""Writing the answer from the evidence."""

from dataclasses import replace

from planfold_graphs.basics.values import shrink, to_text
from planfold_graphs.contract.run import StepResult
from planfold_graphs.policies.answer_stream import AnswerStream
from planfold_graphs.prompts.citations import CitationChecker
from planfold_graphs.prompts.evidence import BRIEF, FULL, Evidence, evidence, fenced, final_steps
from planfold_graphs.prompts.prompter import MISSING
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Draft, PolicyContext

_MOST_LISTED = 20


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
        can_go_on=context.can_replan and context.budget.calls_left >= 2,
    )
    if schema is not None:
        return Draft(await context.gateway.data(request, how, "answer", schema))
    checker = CitationChecker(state.results, context.request)
    stream = AnswerStream(context.journal, lambda text: checker.check(text)[0])
    text = await context.gateway.text(request, replace(how, listener=stream))
    if lack := MISSING.match(text):
        return Draft(lack["rest"], lack["what"] or "the model did not say what")
    return Draft(text)


def without_a_model(state: RunState) -> str:
    """What was found, as a plain list."""
    paths = final_steps(state.plan.steps, state.results)
    paths += [path for path in state.outputs() if path not in paths]
    kept = set(paths[:_MOST_LISTED])
    lines = [_found(path, result) for path, result in state.results.items() if path in kept]
    if len(paths) > _MOST_LISTED:
        lines.append(f"- and {len(paths) - _MOST_LISTED} more results, which the run holds")
    return "\n".join(["What was found:", *lines]) if lines else ""


def missing_work(state: RunState) -> str:
    """Says what is missing, in the engine's words, whatever the model made of it."""
    assert state.stop is not None
    undone = [
        f"{step.id} ({step.description or result.tool or step.kind})"
        for step, result in state.planned()
        if not result.ended_well
    ]
    listed = f" Not done: {_some_of(undone)}." if undone else ""
    return f"Incomplete: {shrink(state.stop.error.message, 600).rstrip('.')}.{listed}"


def unknown_writes(ledger: Ledger) -> str:
    """Names the writes that never reported back, lest a reader take them for not made."""
    calls = ledger.steps_in_doubt()
    return f"A write may or may not have taken effect in: {_some_of(calls)}." if calls else ""


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _found(path: str, result: StepResult) -> str:
    return f"- {result.tool or result.kind}: {to_text(shrink(result.output, 600))} [{path}]"
