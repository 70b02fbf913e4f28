"""Tree of Thoughts, breadth first: propose thoughts, score them, keep the best, go a level down.

A round is a level. Thinking calls no tool, so the plan has no steps.
"""

from typing import Any

from pydantic import BaseModel, Field

from planfold_graphs.llm.strict import TEXT, array, record
from planfold_graphs.plan.model import Step
from planfold_graphs.policies import search
from planfold_graphs.policies.answering import as_stated, in_one_call
from planfold_graphs.policies.rounds import another_round, ending_short, notes, side_by_side
from planfold_graphs.policies.search import Node
from planfold_graphs.prompts.evidence import evidence, fenced
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Draft, Options, PolicyContext, Strategy

_ROOT = "n0"
_THOUGHTS = record(thoughts=array(record(text=TEXT, is_final={"type": "boolean"})))


class TreeOfThoughtsOptions(Options):
    breadth: int = Field(3, ge=1, le=100, description="Thoughts proposed from one state.")
    beam: int = Field(2, ge=1, le=100, description="States kept at each level.")
    depth: int = Field(3, ge=1, le=50, description="Levels, unless an answer comes first.")


Context = PolicyContext[TreeOfThoughtsOptions]


class ThoughtPath(Node):
    thoughts: list[str] = []


class Frontier(BaseModel):
    level: int = 0
    proposed: int = 0
    beam: list[ThoughtPath] = [ThoughtPath(id=_ROOT)]
    unscored: list[ThoughtPath] = []
    # Answers that were in the beam of an earlier level.
    answers: list[ThoughtPath] = []

    @property
    def best(self) -> ThoughtPath:
        return search.best_first([*self.answers, *self.beam])[0]


async def propose(state: RunState, context: Context) -> list[Step]:
    async def after(parent: ThoughtPath) -> list[dict[str, Any]]:
        key, left = keys.named("thoughts", parent.id), context.options.depth - frontier.level
        values = {"breadth": context.options.breadth, "shown": fenced(_shown(parent, state))}
        with search.unless_unusable(is_vital=parent.id == _ROOT):
            said = await context.ask("planner", "thoughts", key, _THOUGHTS, left=left, **values)
            return list(said["thoughts"][: context.options.breadth])
        return []

    with notes(state, Frontier) as frontier:
        search.announce(context.journal, Node(id=_ROOT, text=str(context.request.goal)))
        parents = [one for one in frontier.beam if not one.is_final]
        proposals = await side_by_side(context, after, parents)
        frontier.level += 1
        for parent, thoughts in zip(parents, proposals, strict=True):
            for thought in thoughts:
                frontier.proposed += 1
                text = thought["text"].strip()
                child = ThoughtPath(
                    id=f"n{frontier.proposed}",
                    parent=parent.id,
                    text=text,
                    is_final=thought["is_final"] and bool(text),
                    thoughts=[*parent.thoughts, text],
                )
                frontier.unscored.append(child)
                search.announce(context.journal, child)
    return []


async def keep_the_best(state: RunState, context: Context) -> Verdict:
    if state.missing_evidence is not None:
        return ending_short(
            "no_progress", f"The thoughts lead to no answer: {state.missing_evidence}"
        )
    firsts: dict[tuple[bool | str, ...], ThoughtPath] = {}

    async def score(one: ThoughtPath) -> None:
        # A copy would only take the place of another line of thought.
        if (first := firsts.setdefault((one.is_final, *one.thoughts), one)) is not one:
            search.set_score(context.journal, one, 0, f"It is the same as {first.id}.")
        else:
            subject = "answer" if one.is_final else "thoughts"
            await search.score_by_model(context, one, subject, _shown(one, state))

    with notes(state, Frontier) as frontier:
        await side_by_side(context, score, frontier.unscored)
        is_stuck = frontier.level > 0 and not frontier.unscored
        if frontier.unscored:
            frontier.answers += [one for one in frontier.beam if one.is_final]
            frontier.beam = search.best_first(frontier.unscored)[: context.options.beam]
            frontier.unscored = []
            search.select(context.journal, frontier.level, [one.id for one in frontier.beam])
        if not (is_stuck or frontier.beam[0].is_final or frontier.level >= context.options.depth):
            return another_round("The best thought is no answer yet.")
        best = frontier.best
        search.select(context.journal, frontier.level, [best.id], is_final=True)
        return Verdict(verdict="finish", reason=f"The best line of thought ends in {best.id}.")


async def answer(state: RunState, context: Context) -> Draft:
    best = Frontier.model_validate(state.notes).best
    if best.is_final:
        return await as_stated(state, context, best.text)
    return await in_one_call(state, context, _shown(best, state))


def best_line(state: RunState, journal: Journal) -> str:
    return _shown(Frontier.model_validate(state.notes).best, state)


def _shown(one: ThoughtPath, state: RunState) -> str:
    """The thoughts, after the results of a ready plan if the request brought one."""
    lines = [f"Thought {number}: {text}" for number, text in enumerate(one.thoughts, 1)]
    return "\n".join(filter(None, [evidence(state.plan.steps, state.results).text, *lines]))


STRATEGY = Strategy(
    name="tree_of_thoughts",
    description="Beam search over thoughts, scored by the model. It calls no tools.",
    options=TreeOfThoughtsOptions,
    plan=propose,
    judge=keep_the_best,
    revise=propose,
    answer=answer,
    best_so_far=best_line,
    limits={"max_model_calls": 200},
)
