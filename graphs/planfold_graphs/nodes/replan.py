"""Replaces what is left of the plan. Finished work is kept, and nothing is merely tried again."""

from collections.abc import Container

from planfold_graphs.basics.values import sentences
from planfold_graphs.contract.events import JudgeVerdict
from planfold_graphs.errors import PlanfoldError
from planfold_graphs.execution.repeats import are_all_tried
from planfold_graphs.nodes.plan_changes import approved, changes_of, rejected, revise_plan
from planfold_graphs.plan.complexity import may_write
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import needs
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState, Stop, Update, Verdict


async def replan(state: RunState, session: RunContext) -> Update:
    verdict, revise = state.verdict, session.strategy.revise
    assert verdict is not None and revise is not None
    try:
        if session.journal.revision == state.revision:
            async with session.cancel_scope():
                steps = await revise(state, session)
            if stop := rejected(session):  # which came while the model wrote
                return {"stop": stop}
            if not verdict.is_round and _leads_nowhere(steps, state, session):
                return _give_up(verdict, state, session)
            state.rounds += verdict.is_round
            state.replan_count += not verdict.is_round
            state.needs_approval = _adds_a_write(steps, state, session)
            revise_plan(state, session, steps, verdict.reason)
        else:
            # Studio runs this node again from its top once a person has decided.
            state = RunState.saved_in(session.journal)
        await approved(state, session)
    except PlanfoldError as error:
        state.stop = Stop.of(error)
        if state.stop.reason != "cancelled":
            state.stop.error.message = sentences(verdict.reason, f"The replan failed: {error}")
    return changes_of(state, session)


def _leads_nowhere(steps: list[Step], state: RunState, session: RunContext) -> bool:
    is_healthy_review = session.request.judge == "every_step" and not state.setbacks()
    if is_healthy_review and state.has_work_left and not steps:
        return False  # a good result made the rest of the plan pointless
    values = {**state.outputs(), "params": session.request.params}
    return are_all_tried(steps, values, session.tools, session.journal)


def _give_up(verdict: Verdict, state: RunState, session: RunContext) -> Update:
    reason = sentences(verdict.reason, "The replan had nothing new to try.")
    session.journal.add(JudgeVerdict(verdict="no_progress", reason=reason), state.key("gave_up"))
    stop = Stop.because("no_progress", reason)
    return {"verdict": Verdict(verdict="no_progress", reason=reason, stop=stop), "stop": stop}


def _adds_a_write(steps: list[Step], state: RunState, session: RunContext) -> bool:
    """Whether a person who approves plans has a write to see that they have not seen."""
    if session.request.approve != "plan":
        return False
    # A person has seen the plan as it was adopted, and not its repairs.
    seen = session.journal.adopted.steps
    done = state.outputs()
    unused = [_with_sources(s, seen, done) for s in seen if not state.results[s.id].attempts]
    for step in steps:
        if any(may_write(inner, session.tools) for inner in walk([step])):
            if (work := _with_sources(step, steps, done)) not in unused:
                return True
            unused.remove(work)
    return False


def _with_sources(step: Step, steps: list[Step], done: Container[str]) -> list[Step]:
    """`step`, and those of `steps` still to run that decide what it is given."""
    holder = {inner.id: outer for outer in steps for inner in walk([outer])}
    found = [step]
    for known in found:
        for name in (name for inner in walk([known]) for name in needs(inner)):
            if name in holder and name not in done and holder[name] not in found:
                found.append(holder[name])
    return [step.model_copy(update={"id": ""}), *found[1:]]
