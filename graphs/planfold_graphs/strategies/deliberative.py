"""Model the situation, write several plans, validate and score them, and execute the best."""

from pydantic import Field

from planfold_graphs.basics.values import digest
from planfold_graphs.errors import BudgetError, ModelError, PlanError, PlanfoldError
from planfold_graphs.llm.strict import TEXT, array, record
from planfold_graphs.plan.display import describe
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import redirect
from planfold_graphs.policies import answering, judging, planning, search
from planfold_graphs.policies.rounds import clipped, side_by_side
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence, listed_steps
from planfold_graphs.prompts.steps import ask_planner
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Options, PolicyContext, Strategy

_SITUATION = record(known=array(TEXT), unknown=array(TEXT), risks=array(TEXT))
_VARIED = 0.8


class DeliberativeOptions(Options):
    candidates: int = Field(3, ge=2, le=10, description="Plans that are written and compared.")


Context = PolicyContext[DeliberativeOptions]


class Candidate(search.Node):
    steps: list[Step] = []


async def deliberate(state: RunState, context: Context) -> list[Step]:
    """The best first plan or, once the judge has asked for a replan, the best rest of one."""
    number = state.replan_count + 2 if state.verdict else 1
    situation = await _model_the_situation(state, context, number)
    failures: list[PlanfoldError] = []

    async def write(variant: int) -> Candidate:
        node = Candidate(id=f"plan{number}_{variant + 1}", parent=situation.id)
        try:
            node.steps = await _candidate(state, context, node.id, situation.text, variant)
            node.text = "\n".join(f"{s.id}: {describe(s)}" for s in node.steps) or "No steps."
        except (BudgetError, ModelError, PlanError) as error:
            node.text, node.reason = "No valid plan.", str(error)
            failures.append(error)
        return node

    valid: dict[str, Candidate] = {}
    for node in await side_by_side(context, write, range(context.options.candidates)):
        search.announce(context.journal, node)
        if node.steps and planning.was_tried(node.steps, state, context):
            node.reason = "It only repeats what the run has tried."
        first = node if node.reason else valid.setdefault(_shape(node.steps), node)
        if node.reason or first is not node:
            search.set_score(
                context.journal, node, 0, node.reason or f"It is the same as {first.id}."
            )
    if len(failures) == context.options.candidates:
        raise failures[0]
    if not valid:
        return []

    async def score(node: Candidate) -> None:
        shown = f"{situation.text}\nThe plan: {listed_steps(node.steps) or 'no steps'}"
        try:
            await search.score_by_model(context, node, "plan", shown)
        except BudgetError as error:  # a valid plan is still worth running
            search.set_score(context.journal, node, 0, str(error))

    rivals = sorted(valid.values(), key=lambda node: len(list(walk(node.steps))))
    await side_by_side(context, score, rivals if len(rivals) > 1 else [])
    best = search.best_first(rivals)[0]
    search.select(context.journal, number, [best.id], is_final=True)
    return best.steps


async def _model_the_situation(state: RunState, context: Context, number: int) -> search.Node:
    said = await context.ask(
        "planner",
        "situation",
        keys.named("situation", number),
        _SITUATION,
        tools=await context.tool_listing(),
        evidence=evidence(state.plan.steps, state.results).text,
        reason=state.verdict.reason if state.verdict else "",
    )
    lines = (f"{name.title()}: {clipped('; '.join(said[name]))}" for name in said if said[name])
    node = search.Node(id=f"situation{number}", text="\n".join(lines))
    search.announce(context.journal, node)
    return node


async def _candidate(
    state: RunState, context: Context, name: str, situation: str, variant: int
) -> list[Step]:
    advice = render("candidate", situation=situation, variant=variant)
    temperature = _VARIED if variant else None
    if state.verdict:
        reason = f"{state.verdict.reason}\n{advice}"
        return await planning.rest_of_plan(
            state, context, reason, key=name, temperature=temperature
        )
    how, bounds = CallOptions(key=name), context.model_bounds
    reply = await ask_planner(context, "plan", how, bounds, temperature=temperature, advice=advice)
    return reply.steps


def _shape(steps: list[Step]) -> str:
    """The same for two plans that differ only in their ids."""
    names = {step.id: f"_{number}" for number, step in enumerate(walk(steps))}
    return digest([redirect(step, names, rename=True).model_dump() for step in steps])


STRATEGY = Strategy(
    name="deliberative",
    description="Models the situation, writes several plans, scores them and runs the best.",
    options=DeliberativeOptions,
    plan=deliberate,
    judge=judging.by_evidence,
    revise=deliberate,
    answer=answering.from_evidence,
    reviews_steps=True,
)
