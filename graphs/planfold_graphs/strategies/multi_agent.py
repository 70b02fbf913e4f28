"""A coordinator splits the goal, specialists work in parallel, and a synthesis combines them."""

from typing import Any

from pydantic import Field

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.llm.strict import TEXT, array, choice, record
from planfold_graphs.plan.model import Step
from planfold_graphs.policies import answering, judging
from planfold_graphs.policies.acting import actor
from planfold_graphs.policies.rounds import admitted, ask, prompted
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime.config import Specialist
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState
from planfold_graphs.strategy import Options, Strategy


class MultiAgentOptions(Options):
    max_assignments: int = Field(4, ge=1, le=100, description="Parts that the goal may have.")
    max_turns: int = Field(6, ge=1, le=1000, description="Model calls of one specialist.")


async def assign(state: RunState, session: RunContext) -> list[Step]:
    """The goal's parts or, once the judge has asked for a replan, those that are left."""
    staff = {name: _in_this_run(one, session) for name, one in session.engine.specialists.items()}
    most = min(session.options.max_assignments, session.limits.max_plan_steps)
    request = prompted(
        session,
        "planner",
        "assignments",
        most=most,
        staff=staff,
        tools=(await toolbox(session.tools, str(session.request.goal))).listing,
        evidence=evidence(state.plan.steps, state.results).text,
        reason=state.verdict.reason if state.verdict else "",
    )
    schema = record(assignments={**array(_assignment(session)), "maxItems": most})
    key = state.key("reassign" if state.verdict else "assign")
    parts = (await ask(session, request, key, schema))["assignments"]

    def step(number: int, part: dict[str, Any]) -> Step:
        name = part["specialist"]
        one = staff.get(name) or Specialist.model_construct(**{"tools": [], **part})
        task = render("specialist", goal=session.request.goal, part=part, one=one)
        return actor(
            session,
            f"part{number}",
            task,
            title=f"{name}: {part['task']}",
            tools=list(dict.fromkeys(one.tools or ())),
            max_turns=session.options.max_turns,
            after=[step.id for step in state.plan.steps if step.id in state.outputs()],
        )

    return admitted([step(number, part) for number, part in enumerate(parts, 1)], state, session)


def _in_this_run(specialist: Specialist, session: RunContext) -> Specialist:
    """A request can narrow a specialist's tools, and nothing can widen the request's."""
    own = specialist.tools
    tools = [name for name in session.tools if own is None or name in own]
    return specialist.model_copy(update={"tools": tools})


def _assignment(session: RunContext) -> Schema:
    task = {**TEXT, "minLength": 1}
    if staff := session.engine.specialists:
        return record(specialist=choice(*staff), task=task)
    tools = {"tools": array(choice(*session.tools))} if session.tools else {}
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
