"""Plan as far as the facts allow, then look.

Each stage extends the messages of the one before, so that a provider bills those as cached.
"""

import re
from contextlib import suppress
from dataclasses import replace

from pydantic import BaseModel
from pydantic_core import from_json

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.run import is_top_level, outermost
from planfold_graphs.llm.model import Message
from planfold_graphs.llm.replies import UnusableReply, value_in
from planfold_graphs.plan.model import Step
from planfold_graphs.policies import answering, judging, planning, rounds
from planfold_graphs.policies.answer_stream import AnswerStream
from planfold_graphs.prompts.earlier_turns import WHOLE_BYTES, stage_messages
from planfold_graphs.prompts.evidence import FULL, evidence
from planfold_graphs.prompts.prompter import handed_back
from planfold_graphs.prompts.steps import PlanReply
from planfold_graphs.runtime.gateway import Listener
from planfold_graphs.runtime.history import Stage
from planfold_graphs.state import Halted, RunState, Stop, Verdict
from planfold_graphs.strategy import Draft, PolicyContext

_REPLY_BYTES = 16_000
_NO_STEPS = re.compile(r'\s*\{\s*"steps"\s*:\s*\[\s*\]')


class Asked(BaseModel):
    reply: str
    # The steps whose results the planner was then shown.
    shown: list[str] = []


class Stages(BaseModel, extra="allow"):
    turns: list[Asked] = []
    more: bool = False
    answer: str | None = None

    def close_turn(self, state: RunState) -> None:
        seen = {name for turn in self.turns for name in turn.shown}
        for turn in self.turns[-1:]:
            turn.shown += [p for p in state.results if is_top_level(p) and p not in seen]

    def take(self, reply: PlanReply) -> list[Step]:
        self.more, self.answer = reply.more, reply.answer
        if reply.steps and (reply.more or self.turns):
            self.turns.append(Asked(reply=shrink(reply.text, _REPLY_BYTES)))
        return reply.steps

    def transcript(self, state: RunState, size: int = WHOLE_BYTES) -> list[Stage]:
        """Each reply of the planner's, with the results that it led to."""
        stages = []
        for turn in self.turns:
            results = {p: r for p, r in state.results.items() if outermost(p) in turn.shown}
            shown = evidence(state.plan.steps, results, size=size).text
            stages.append(Stage(reply=turn.reply, results=shown))
        return stages

    @property
    def handing_back(self) -> Stop | None:
        return handed_back(self.answer or "")


async def first(state: RunState, context: PolicyContext) -> list[Step]:
    if not _are_offered(context):
        return await planning.first_plan(state, context)
    with rounds.notes(state, Stages) as stages:
        return stages.take(await planning.first_reply(state, _streaming(context), is_staged=True))


async def judge(state: RunState, context: PolicyContext) -> Verdict:
    stages = Stages.model_validate(state.notes)
    if stop := stages.handing_back:
        return Verdict.ending(stop)
    verdict = await judging.by_evidence(state, context, has_more=stages.more)
    if stages.more and verdict.verdict == "finish" and verdict.stop is None:
        return rounds.another_round("The planner is to see these results before it goes on.")
    return verdict


async def revise(state: RunState, context: PolicyContext) -> list[Step]:
    """The next stage or, after a failure, the rest of the plan."""
    if not (_are_offered(context) and state.verdict and state.verdict.is_round):
        steps = await rework(state, context)
        if stop := Stages.model_validate(state.notes).handing_back:
            raise Halted(stop)
        return steps
    with rounds.notes(state, Stages) as stages:
        stages.close_turn(state)
        is_last = state.rounds + 1 == context.request.limits.max_rounds
        turns = _messages(str(context.request.goal), stages.transcript(state), is_last=is_last)
        reply = await planning.further_steps(
            state, _streaming(context), "plan", "stage", is_staged=True, turns=turns
        )
        is_tried = reply.steps and planning.was_tried(
            reply.steps, state, context, may_read_again=True
        )
        if reply.is_restated or is_tried:
            raise Halted(Stop.because("no_progress", "The next stage would only repeat calls."))
        return stages.take(reply)


async def rework(state: RunState, context: PolicyContext, feedback: str = "") -> list[Step]:
    """The rest of the plan, which may again ask for `more`, or an answer."""
    if not _are_offered(context):
        return await planning.rework(state, context, feedback)
    with rounds.notes(state, Stages) as stages:
        stages.close_turn(state)
        reply = await planning.replan_reply(state, context, feedback=feedback, is_staged=True)
        return stages.take(reply)


async def answer(state: RunState, context: PolicyContext) -> Draft:
    """The planner's own answer where it stands, and else one from the evidence."""
    stages, schema = Stages.model_validate(state.notes), context.request.output_schema
    said = stages.answer
    if said is None or (state.stop and not stages.handing_back):
        return await answering.from_evidence(state, context)
    draft = answering.as_draft(said)
    if schema is None:
        return draft
    if draft.missing_evidence is not None:
        return replace(draft, answer="")  # its words are no value of the schema
    # A value that only stands somewhere in its words may not be the answer.
    with suppress(UnusableReply, ValueError):
        from_json(said)
        return Draft(value_in(said, schema))
    shown = evidence(state.plan.steps, state.results, size=FULL).text
    return await answering.in_one_call(
        state, context, f"{shown}\nThe answer, in words: {said}".strip()
    )


def _are_offered(context: PolicyContext) -> bool:
    # A model too small to be asked what it lacks cannot say when it has seen enough.
    return context.answer_may_object and context.request.limits.max_rounds != 1


def _messages(goal: str, transcript: list[Stage], *, is_last: bool) -> list[Message]:
    return [
        message
        for stage in transcript
        for message in stage_messages(
            goal, stage.reply, stage.results, is_last=is_last and stage is transcript[-1]
        )
    ]


def _streaming(context: PolicyContext) -> PolicyContext:
    if context.request.output_schema is not None:
        return context
    stream = answering.answer_stream(context)
    return replace(context, plan_listener=_AnswerInPlan(stream, context.plan_listener))


class _AnswerInPlan:
    """Streams the `answer` of a reply that has no steps, and passes the reply on."""

    def __init__(self, stream: AnswerStream, other: Listener | None) -> None:
        self._stream, self._other, self._reply, self._sent = stream, other, "", 0

    def restart(self) -> None:
        self._reply, self._sent = "", 0
        for listener in filter(None, (self._stream, self._other)):
            listener.restart()

    def feed(self, text: str) -> None:
        if self._other:
            self._other.feed(text)
        self._reply += text
        if _NO_STEPS.match(self._reply):
            with suppress(ValueError):
                said = from_json(self._reply, allow_partial="trailing-strings").get("answer")
                if isinstance(said, str) and said[self._sent :]:
                    self._stream.feed(said[self._sent :])
                    self._sent = len(said)
