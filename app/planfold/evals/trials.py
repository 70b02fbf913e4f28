"""One case, run once under one strategy and model."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from planfold.endings import run_state, step_state
from planfold.evals.cases import Case
from planfold.evals.grading import is_right
from planfold.evals.outcomes import TrialResult
from planfold.runs.service import Runs
from planfold_graphs.admission import parse_request
from planfold_graphs.basics.values import to_text
from planfold_graphs.contract import events
from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import Error, RequestError
from planfold_graphs.prompts.citations import CitationChecker

# Not a strategy, but the baseline for them: the model alone, with no tools and no documents.
BARE = "bare"
_COPIED = re.compile("<results>.*?(</results>|$)", re.DOTALL)
_COUNTED = ("model.called", "step.repairing", "step.repaired")


@dataclass(frozen=True, kw_only=True)
class Trial:
    key: str
    case: Case
    strategy: str
    model: str | None
    number: int
    # The fields of the request, the command's and the case's together.
    fields: Mapping[str, Any]

    @property
    def request(self) -> RunRequest:
        metadata = self.fields.get("metadata", {})
        marks = {"eval": {"case": self.case.id, "trial": self.number}}
        request = parse_request({**self.fields, "metadata": {**metadata, **marks}})
        if self.strategy == BARE:
            return _bare(request)
        return request.model_copy(update={"strategy": self.strategy})


def _bare(request: RunRequest) -> RunRequest:
    if request.goal is None:
        raise RequestError(f"`{BARE}` puts the `goal` to the model, and this case has none.")
    given = (request.context, request.constraints, request.goal)
    step = {"id": "ask", "kind": "llm", "prompt": "${params.text}"}
    return parse_request(
        {
            "plan": {"steps": [{**step, "output_schema": request.output_schema}]},
            "params": {"text": "\n\n".join(to_text(part) for part in given if part)},
            "metadata": request.metadata,
            "limits": request.limits.model_dump(exclude_unset=True),
        }
    )


async def run_trial(trial: Trial, runs: Runs) -> TrialResult:
    run_id = (await runs.submit(trial.request)).id
    try:
        async with aclosing(runs.until_settled(run_id)) as frames:
            seen = [frame async for frame in frames if frame.type in _COUNTED]
    except asyncio.CancelledError:
        await runs.cancel(run_id)
        raise
    run = await runs.get(run_id)
    if run.status == "waiting":
        question = f"Nobody was there to answer: {run.waiting_for[0].question}"
        run = await runs.cancel(run_id)
        error = Error(code="waiting", message=question)
        run = run.model_copy(update={"stop_reason": "waiting", "error": error})
    history = [events.EVENT_TYPES[frame.type].model_validate_json(frame.json) for frame in seen]
    return _outcome(trial, run, history)


def _outcome(trial: Trial, run: Run, history: list[events.Event]) -> TrialResult:
    case, answer = trial.case, run.answer
    claimed = answer
    if isinstance(answer, str):
        # A file's name in a citation is no part of the answer, nor is evidence that it copies out.
        claimed = CitationChecker(run.steps, given=answer).stripped(_COPIED.sub("", answer))
    # The answer of a run that stopped short can quote whole results, the right one among them.
    accepted = [one for one in (case.expected, *case.also) if one is not None]
    right = run_state(run) == (case.stop_reason or "completed") and (
        not accepted or is_right(claimed, accepted, case.rivals, case.tolerance)
    )
    steps = {path: s for path, s in run.steps.items() if s.attempts and trial.strategy != BARE}
    mended = {e.step_id for e in history if isinstance(e, events.StepRepairing)}
    clean = [s for path, s in steps.items() if s.attempts == 1 and path not in mended]
    has_planned = any(
        isinstance(e, events.ModelCalled) and e.purpose == "plan" and not e.step_id for e in history
    )
    return TrialResult(
        key=trial.key,
        case=case.id,
        strategy=trial.strategy,
        model=trial.model,
        trial=trial.number,
        run_id=run.id,
        right=right,
        expected=case.expected,
        answer=answer,
        status=run.status,
        stop_reason=str(run.stop_reason),
        error=run.error,
        plan_valid=run.plan is not None if has_planned else None,
        steps=len(steps),
        first_pass_steps=sum(step_state(step) in ("completed", *HANDED_BACK) for step in clean),
        attempts=sum(step.attempts for step in steps.values()),
        failed_steps=sum(step_state(step) == "failed" for step in steps.values()),
        repairs=sum(isinstance(e, events.StepRepaired) for e in history),
        replans=run.replan_count,
        usage=run.usage,
        seconds=((run.finished_at or run.created_at) - run.created_at).total_seconds(),
    )
