"""The progress judge: free checks first, and a model only in doubt."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from planfold_graphs.basics.values import is_empty, sentences
from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.contract.run import is_top_level
from planfold_graphs.errors import BudgetError, ModelError
from planfold_graphs.llm.strict import TEXT, choice, record
from planfold_graphs.plan.model import walk
from planfold_graphs.prompts.evidence import GROUPS, evidence, final_steps, listed_steps
from planfold_graphs.runtime import keys
from planfold_graphs.state import FINAL_CODES, RunState, Stop, Verdict
from planfold_graphs.strategy import PolicyContext
from planfold_graphs.tools.tool import Tool


async def by_rules(state: RunState, context: PolicyContext) -> Verdict:
    """Judge by how the steps ended, without a model."""
    if state.missing_evidence is not None:
        lack = state.missing_evidence.rstrip(". ")
        return Verdict(verdict="replan", reason=f"The answer lacks evidence: {lack}.")
    if state.has_work_left:
        return Verdict(verdict="continue", reason="Steps remain.")
    if stop := worst_failure(state):
        return Verdict(verdict="replan", reason=stop.error.message)
    reason = "Every step completed." if state.plan.steps else "The goal needs no steps."
    return Verdict(verdict="finish", reason=reason)


async def by_evidence(
    state: RunState, context: PolicyContext, *, has_more: bool = False
) -> Verdict:
    """The rules, and then a model where there are criteria, a review is due or there is doubt."""
    ruled = await by_rules(state, context)
    if state.missing_evidence is not None or context.request.judge == "rules":
        return ruled
    reviewed = set(state.reviewed)
    fresh = [path for path in state.outputs() if path not in reviewed]
    expected = {step.id: step.expect for step in walk(state.plan.steps) if step.expect}
    expectations = {name: expected[name] for name in map(_own_id, fresh) if name in expected}
    if ruled.verdict == "replan":
        # No verdict waives a failure, but its replan must also know of a result that fell short.
        with suppress(BudgetError, ModelError):
            said = await _ask(state, context, fresh, expectations) if expectations else {}
            if said.get("verdict") == "replan":
                return Verdict(verdict="replan", reason=sentences(ruled.reason, said["reason"]))
        return ruled
    is_last = ruled.verdict == "finish" and not has_more
    has_news = any(state.results[path].kind not in GROUPS for path in fresh)
    is_owed = bool(
        expectations
        or (context.request.judge == "every_step" and has_news)
        or (is_last and context.request.success_criteria)
    )
    if not is_owed and not (is_last and _has_doubt(state, context.tools, fresh)):
        return ruled
    try:
        said = await _ask(state, context, fresh, expectations)
    except (BudgetError, ModelError):
        if is_owed:
            raise
        return ruled
    if said["verdict"] in HANDED_BACK:
        return Verdict.ending(Stop.because(said["verdict"], said["reason"]))
    verdict = "replan" if said["verdict"] == "replan" else ruled.verdict
    return Verdict(verdict=verdict, reason=said["reason"])


def worst_failure(state: RunState) -> Stop | None:
    """The weightiest thing that went wrong in the plan: a rejection, the budget, or a failure."""
    stops = []
    for step_id, result in state.failed_steps().items():
        if result.cause == "budget" or (result.error and result.error.code == "budget"):
            why = result.error.message if result.error else result.reason
            stops.append(Stop.because("budget", f"{why} {step_id} did not finish."))
        elif result.error and result.error.code in HANDED_BACK:
            stops.append(Stop.model_validate({"reason": result.error.code, "error": result.error}))
        elif result.error:
            message = f"{step_id} failed: {result.error.message}"
            error = result.error.model_copy(update={"message": message})
            is_rejected = result.error.code == "rejected"
            stops.append(Stop(reason="rejected" if is_rejected else "step_failed", error=error))
        else:
            stops.append(Stop.because("step_failed", f"{step_id} did not run: {result.reason}"))
    order = (*FINAL_CODES, "step_failed")
    return min(stops, key=lambda stop: order.index(stop.cause), default=None)


def _own_id(path: str) -> str:
    return path.rpartition(".")[2]


def _has_doubt(state: RunState, tools: Mapping[str, Tool], fresh: list[str]) -> bool:
    """Whether a step whose result was to answer the goal found nothing."""

    def found_nothing(path: str) -> bool:
        result = state.results[path]
        tool = tools.get(result.tool or "")
        is_action = tool is not None and tool.effect != "read" and result.output is None
        return is_empty(result.output) and not is_action and result.kind != "ask"

    finals = final_steps(state.plan.steps, state.results)
    return any(found_nothing(path) for path in finals if path in fresh)


async def _ask(
    state: RunState, context: PolicyContext, fresh: list[str], expectations: dict[str, str]
) -> Any:
    focus = [path for path in fresh if _own_id(path) in expectations or is_top_level(path)]
    endings = HANDED_BACK if context.answer_may_object else ()
    remaining = (step for step in state.plan.steps if not state.results[step.id].is_settled)
    return await context.ask(
        "judge",
        "verdict",
        keys.at(state, "verdict"),
        record(reason=TEXT, verdict=choice("continue", "replan", *endings)),
        may_hand_back=bool(endings),
        evidence=evidence(state.plan.steps, state.results, focus=focus).text,
        expectations=expectations,
        remaining=listed_steps(remaining),
    )
