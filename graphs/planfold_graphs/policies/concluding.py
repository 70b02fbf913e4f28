"""Answers that take one model call, or none."""

from planfold_graphs.policies.answer_stream import MISSING
from planfold_graphs.policies.answering import answer_request, write_answer
from planfold_graphs.prompts.evidence import Evidence, fenced
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.gateway import Asking
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Draft


async def in_one_call(state: RunState, session: RunContext, shown: str) -> Draft:
    """The answer that a model writes from `shown`. It gets no second try at what it lacks."""
    if state.objection is not None:
        return Draft(state.draft)
    if (schema := session.request.output_schema) is not None:
        request = answer_request(session, Evidence(fenced(shown)), structured=True, state=state)
        asking = Asking(key=state.key("answer"), may_be_last=True)
        return Draft(await session.gateway.data(request, asking, "answer", schema))
    text = await write_answer(state, session, Evidence(fenced(shown)), "answer")
    if lack := MISSING.match(text):
        return Draft(lack["rest"], objection=lack["what"] or "the model did not say what")
    return Draft(text)


async def as_stated(state: RunState, session: RunContext, text: str) -> Draft:
    """An answer that the strategy has already. Only an `output_schema` takes a call."""
    if session.request.output_schema is None:
        return Draft(text)
    return await in_one_call(state, session, f"The answer, in words: {text}")
