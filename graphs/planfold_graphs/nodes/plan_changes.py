"""Changing a run's plan, and putting a plan to a person."""

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.events import PlanRevised
from planfold_graphs.contract.request import Decision
from planfold_graphs.errors import ModelError, PlanError, RejectedError, rejection
from planfold_graphs.execution.settling import settle_open_steps
from planfold_graphs.plan.model import Plan, Step, walk
from planfold_graphs.plan.revision import without_repeats
from planfold_graphs.plan.validation import parse_plan
from planfold_graphs.policies.planning import rework
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.runtime.people import WaitingForInput
from planfold_graphs.state import Checkpoint, RunState, Stop
from planfold_graphs.strategy import Strategy


def stop_for_rejection(ledger: Ledger) -> Stop | None:
    """A person's rejection of any step puts an end to replanning."""
    for rejected in ledger.rejections:
        return Stop.because("rejected", str(rejection(rejected.step_id, rejected.reason)))
    return None


def revise_plan(
    state: RunState,
    context: RunContext,
    steps: list[Step],
    reason: str,
    *,
    needs_approval: bool = False,
    is_stage: bool = False,
) -> None:
    """Make the plan its finished steps and then `steps`. The counts and notes are `state`'s."""
    plan = Plan(steps=[*state.finished_steps(), *steps])
    kept = {step.id for step in walk(steps)}
    dropped = [path for path in state.results if path not in kept]
    settle_open_steps(context, dropped, "replaced", "The plan was revised.")
    stage = state.rounds if is_stage else None
    event = PlanRevised(plan=plan, reason=reason, replan_count=state.replan_count, stage=stage)
    saved = Checkpoint(
        rounds=state.rounds,
        reviewed=[*state.outputs()],
        notes=state.notes,
        needs_approval=needs_approval,
    )
    context.journal.add_checkpoint(event, saved)


def take_edited_plan(state: RunState, context: RunContext, edited: Plan) -> None:
    steps = without_repeats(edited.steps, state.finished_steps())
    revise_plan(state, context, steps, "A person edited the plan.")


async def await_approval(context: RunContext, strategy: Strategy) -> None:
    """Return once the plan may run. Raises `WaitingForInput` while a person has not decided."""
    journal, people = context.journal, context.people
    while journal.checkpoint.needs_approval or journal.ledger.is_sent_back:
        state = RunState(**journal.checkpoint.as_update(), **journal.view())
        if journal.ledger.is_sent_back:
            settle_open_steps(context, state.results, "replaced", "The user sent the plan back.")
            await _rework(state.model_copy(update=journal.view()), context, strategy)
            continue
        key = keys.plan_approval(state.revision)
        decision = people.decision(people.ask(key, "plan", "Run this plan?", plan=state.plan))
        match decision:
            case None:
                raise WaitingForInput
            case Decision(decision="reject"):
                raise RejectedError(str(rejection("the plan", decision.value)))
            case Decision(decision="edit"):
                take_edited_plan(state, context, parse_plan(decision.value))
            case Decision(decision="revise"):
                try:
                    await _rework(state, context, strategy)
                except (ModelError, PlanError) as error:
                    _put_up_unchanged(state, context, error)
            case _:
                return


def _put_up_unchanged(state: RunState, context: RunContext, error: Exception) -> None:
    """A planner that fails must not cost a person the plan that they were reviewing."""
    steps = without_repeats(state.plan.steps, state.finished_steps())
    reason = f"The planner could not make the changes: {shrink(str(error), 500)}"
    revise_plan(state, context, steps, reason, needs_approval=True)
    journal, question = context.journal, f"{reason}\nRun this plan as it was, without them?"
    key = keys.plan_approval(journal.ledger.revision)
    context.people.ask(key, "plan", question, plan=journal.run.plan)


async def _rework(state: RunState, context: RunContext, strategy: Strategy) -> None:
    ledger = context.journal.ledger
    reason, said = f"The user sent it back. {ledger.feedback[-1]}", ledger.last_said
    async with context.cancel_scope():
        steps = await (strategy.rework or rework)(state, strategy.context(context), said)
    needs_approval = context.request.approve == "plan" and bool(steps)
    revise_plan(state, context, steps, reason, needs_approval=needs_approval)
