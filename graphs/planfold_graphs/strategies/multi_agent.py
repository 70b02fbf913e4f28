"""A coordinator splits the goal, specialists work in parallel, and a synthesis combines them."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.llm.strict import TEXT, array, choice, record
from planfold_graphs.plan.model import Step
from planfold_graphs.policies import answering, judging
from planfold_graphs.policies.acting import acting_step
from planfold_graphs.policies.rounds import checked_steps
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.config import Specialist
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Options, PolicyContext, Strategy


class MultiAgentOptions(Options):
    max_assignments: int = Field(4, ge=1, le=100, description="Parts that the goal may have.")
    max_turns: int = Field(6, ge=1, le=1000, description="Model calls of one specialist.")


Context = PolicyContext[MultiAgentOptions]


async def assign(state: RunState, context: Context) -> list[Step]:
    """The goal's parts or, once the judge has asked for a replan, those that are left."""
    staff = {name: _in_this_run(one, context.tools) for name, one in context.specialists.items()}
    most = min(context.options.max_assignments, context.request.limits.max_plan_steps)
    said = await context.ask(
        "planner",
        "assignments",
        keys.at(state, "reassign" if state.verdict else "assign"),
        record(assignments={**array(_assignment(context)), "maxItems": most}),
        most=most,
        staff=staff,
        tools=await context.tool_listing(),
        evidence=evidence(state.plan.steps, state.results).text,
        reason=state.verdict.reason if state.verdict else "",
    )

    def step(number: int, part: dict[str, Any]) -> Step:
        name = part["specialist"]
        one = staff.get(name) or Specialist.model_construct(**{"tools": [], **part})
        task = render("specialist", goal=context.request.goal, part=part, one=one)
        return acting_step(
            context,
            f"part{number}",
            task,
            title=f"{name}: {part['task']}",
            tools=list(dict.fromkeys(one.tools or ())),
            max_turns=context.options.max_turns,
            after=[step.id for step in state.plan.steps if step.id in state.outputs()],
        )

    steps = [step(number, part) for number, part in enumerate(said["assignments"], 1)]
    return checked_steps(steps, state, context)


def _in_this_run(specialist: Specialist, run_tools: Iterable[str]) -> Specialist:
    """A request can narrow a specialist's tools, and nothing can widen the request's."""
    own = specialist.tools
    tools = [name for name in run_tools if own is None or name in own]
    return specialist.model_copy(update={"tools": tools})


def _assignment(context: Context) -> Schema:
    task = {**TEXT, "minLength": 1}
    if staff := context.specialists:
        return record(specialist=choice(*staff), task=task)
    tools = {"tools": array(choice(*context.tools))} if context.tools else {}
    return record(specialist=TEXT, instructions=TEXT, task=task, **tools)


STRATEGY = Strategy(
    name="multi_agent",
    description="Specialists with their own instructions and tools work on parts in parallel.",
    options=MultiAgentOptions,
    plan=assign,
    judge=judging.by_evidence,
    revise=assign,
    answer=answering.from_evidence,
    reviews_steps=True,
)
