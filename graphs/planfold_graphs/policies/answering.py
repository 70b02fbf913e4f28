"""Writing the answer from the evidence."""

from planfold_graphs.basics.values import shrink, to_text
from planfold_graphs.contract.run import StepResult
from planfold_graphs.llm.model import ModelRequest
from planfold_graphs.policies.answer_stream import MISSING, AnswerStream
from planfold_graphs.policies.background import background
from planfold_graphs.prompts import conversation
from planfold_graphs.prompts.citations import Citing
from planfold_graphs.prompts.evidence import BRIEF, FULL, Evidence, evidence, final_steps
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.gateway import Asking
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Draft

_MOST_LISTED = 20


async def from_evidence(state: RunState, session: RunContext) -> Draft:
    if state.objection is not None and state.draft:
        return Draft(state.draft)
    schema = session.request.output_schema
    # A structured or a partial answer has no way to ask for more, so it gets all there is.
    size = FULL if schema or state.stop else BRIEF
    shown = evidence(state.plan.steps, state.results, size=size)
    if schema is not None:
        request = answer_request(session, shown, structured=True, state=state)
        asking = Asking(key=state.key("answer"), may_be_last=True)
        return Draft(await session.gateway.data(request, asking, "answer", schema))
    text = await write_answer(state, session, shown, "answer")
    if MISSING.match(text) and shown.is_cut and size < FULL and session.budget.calls_left >= 0:
        whole = evidence(state.plan.steps, state.results, size=FULL)
        text = await write_answer(state, session, whole, "answer.full") if whole != shown else text
    if lack := MISSING.match(text):
        return Draft(lack["rest"], objection=lack["what"] or "the model did not say what")
    return Draft(text)


def answer_request(
    session: RunContext,
    shown: Evidence,
    *,
    structured: bool = False,
    state: RunState | None = None,
    goal: str | None = None,
    step_id: str | None = None,
) -> ModelRequest:
    can_replan = bool(
        state
        and session.strategy.revise
        and state.replan_count < session.limits.max_replans
        and session.budget.calls_left >= 2
    )
    # To object is to judge. Even under `rules`, though, the model may ask for what was cut.
    is_judging = session.request.judge != "rules" or shown.is_cut
    messages = conversation(
        "answer",
        goal=goal or session.request.goal,
        background=background(session),
        evidence=shown.text,
        structured=structured,
        shortfall=state.stop.error.message if state and state.stop else "",
        can_go_on=can_replan,
        may_object=session.engine.answer_may_object and is_judging,
    )
    purpose = "step" if step_id else "answer"
    return ModelRequest(role="synthesizer", purpose=purpose, step_id=step_id, messages=messages)


def without_a_model(state: RunState) -> str:
    """What was found, as a plain list."""
    paths = final_steps(state.plan.steps, state.results)
    paths += [path for path in state.outputs() if path not in paths]
    kept = set(paths[:_MOST_LISTED])
    lines = [_found(path, result) for path, result in state.results.items() if path in kept]
    if len(paths) > _MOST_LISTED:
        lines.append(f"- and {len(paths) - _MOST_LISTED} more results, which the run holds")
    return "\n".join(["What was found:", *lines]) if lines else ""


def gap(state: RunState) -> str:
    """Says what is missing, in the engine's words, whatever the model made of it."""
    assert state.stop is not None
    undone = [
        f"{step.id} ({step.description or result.tool or step.kind})"
        for step, result in state.planned()
        if not result.is_sound
    ]
    listed = f" Not done: {_some_of(undone)}." if undone else ""
    return f"Incomplete: {shrink(state.stop.error.message, 600).rstrip('.')}.{listed}"


def doubts(journal: Journal) -> str:
    """Names the writes that never reported back, lest a reader take them for not made."""
    calls = journal.steps_in_doubt()
    return f"A write may or may not have taken effect in: {_some_of(calls)}." if calls else ""


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _found(path: str, result: StepResult) -> str:
    return f"- {result.tool or result.kind}: {to_text(shrink(result.output, 600))} [{path}]"


async def write_answer(state: RunState, session: RunContext, shown: Evidence, name: str) -> str:
    citing = Citing(state.results, session.request)
    stream = AnswerStream(session.journal, lambda text: citing.check(text)[0])
    asking = Asking(key=state.key(name), listener=stream, may_be_last=True)
    return await session.gateway.text(answer_request(session, shown, state=state), asking)
