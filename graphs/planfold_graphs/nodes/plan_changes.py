"""Changing a run's plan, and putting a plan to a person."""

from planfold_graphs.basics.values import shrink, to_text
from planfold_graphs.contract.events import PlanRevised
from planfold_graphs.errors import RejectedError
from planfold_graphs.execution.attempt import rejection
from planfold_graphs.execution.execution import settle_open_steps
from planfold_graphs.plan.model import Plan, Step, walk
from planfold_graphs.plan.revision import finished_steps, without_repeats
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.policies.planning import rest_of_plan
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.people import Question, WaitingForInput
from planfold_graphs.state import RunState, Stop, Update


def changes_of(state: RunState, session: RunContext) -> Update:
    """The state as it stands, with the plan and the results that the journal holds."""
    run = session.journal.run
    state.plan, state.results = run.plan or state.plan, dict(run.steps)
    return {name: value for name, value in state if name != "run_id"}


def finished_part(state: RunState) -> list[Step]:
    return list(finished_steps(state.plan.steps, state.outputs().__contains__))


def rejected(session: RunContext) -> Stop | None:
    """The end that a person's rejection of any step puts to replanning."""
    for asked, decision in session.people.rejections():
        if step_id := getattr(asked.event, "step_id", None):
            return Stop.because("rejected", str(rejection(step_id, decision)))
    return None


def revise_plan(state: RunState, session: RunContext, steps: list[Step], reason: str) -> None:
    """Make the plan its finished steps and then `steps`."""
    plan = Plan(steps=[*finished_part(state), *steps])
    kept = {step.id for step in walk(steps)}
    dropped = [path for path in session.journal.run.steps if path not in kept]
    settle_open_steps(session, dropped, "replaced", "The plan was revised.")
    state.revision += 1
    state.reviewed, state.objection, state.draft = list(state.outputs()), None, None
    event = PlanRevised(plan=plan, reason=reason, replan_count=state.replan_count)
    session.journal.add(event, state=state.snapshot())
    changes_of(state, session)


async def approved(state: RunState, session: RunContext) -> None:
    """Return once the plan may run. Raises `WaitingForInput` while a person has not decided."""
    changes_of(state, session)
    while state.needs_approval:
        question = Question(
            f"plan/{state.revision}", "plan", "Run this plan?", {"plan": state.plan}
        )
        if (decision := session.people.ask(question)) is None:
            raise WaitingForInput
        said = to_text(shrink(decision.value, 8000))
        if decision.decision == "reject":
            raise RejectedError(
                f"A person rejected the plan{f': {said}' if decision.value else '.'}"
            )
        if decision.decision == "revise":
            reason = f"The user sent it back: {said}"
            async with session.cancel_scope():
                steps = await rest_of_plan(state, session, reason)
            revise_plan(state, session, steps, reason)
            continue
        state.needs_approval = False
        if decision.decision == "edit":
            steps = without_repeats(parse_plan(decision.value).steps, finished_part(state))
            revise_plan(state, session, steps, "A person edited the plan.")
