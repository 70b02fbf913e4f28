"""The graph's state."""

import copy
from typing import Any

from pydantic import BaseModel

from planfold_graphs import errors
from planfold_graphs.contract.fields import RunStatus, StopReason, VerdictKind
from planfold_graphs.contract.run import StepResult
from planfold_graphs.errors import Error, PlanfoldError
from planfold_graphs.plan.model import Plan, Step, walk
from planfold_graphs.plan.revision import finished_steps

Update = dict[str, Any]
# The failures of a step that no repair or replan may work around, the weightiest first.
FINAL_CODES = ("rejected", "denied", "budget", "declined", "needs_input")


class Stop(BaseModel):
    """Why a run ends short of its goal."""

    reason: StopReason
    error: Error

    @property
    def cause(self) -> str:
        """Its reason, unless a rule is why a step failed."""
        return "denied" if self.error.code == "denied" else self.reason

    @classmethod
    def because(cls, reason: StopReason, message: str) -> "Stop":
        return cls(reason=reason, error=Error(code=reason, message=message))

    @classmethod
    def of(cls, error: PlanfoldError) -> "Stop":
        """The end that `error` brings. A store that fails ends nothing: the run is resumed."""
        if isinstance(error, errors.StoreError):
            raise error
        if isinstance(error, Halted):
            return error.stop
        reasons: dict[type, StopReason] = {
            errors.RejectedError: "rejected",
            errors.BudgetError: "budget",
            errors.ModelError: "model_error",
            errors.PlanError: "invalid_plan",
        }
        known = (reason for kind, reason in reasons.items() if isinstance(error, kind))
        return cls(reason=next(known, "step_failed"), error=error.error)


class Halted(PlanfoldError):
    """The run was cancelled or ran out of time."""

    def __init__(self, stop: Stop) -> None:
        super().__init__(stop.error.message, code=stop.error.code)
        self.stop = stop


class Verdict(BaseModel):
    verdict: VerdictKind
    reason: str
    # Set when the run finishes short of its goal.
    stop: Stop | None = None
    # A `replan` that is the strategy's next round, and no mending of a failure.
    is_round: bool = False

    @classmethod
    def ending(cls, stop: Stop) -> "Verdict":
        return cls(verdict="finish", reason=stop.error.message, stop=stop)


class Checkpoint(BaseModel):
    """What a resumed run needs beside the journal's events."""

    rounds: int = 1
    reviewed: list[str] = []
    notes: dict[str, Any] = {}
    # Whether the plan must be put to a person before it runs.
    needs_approval: bool = False

    def as_update(self) -> Update:
        kept = self.model_dump(exclude={"needs_approval"})
        return {**kept, "missing_evidence": None, "draft": None}


class RunState(BaseModel):
    """The first five fields are a view of the journal. Nodes return updates of the others."""

    run_id: str = ""
    plan: Plan = Plan(steps=[])
    # By step path, such as `s1` or `each[2].price`. Steps of replaced plans stay.
    results: dict[str, StepResult] = {}
    replan_count: int = 0
    # Every change of the plan: replans, rounds and a person's edits.
    revision: int = 0

    # The strategy's planned iterations so far; the first plan is round 1.
    rounds: int = 1
    # Completed steps that the judge has passed.
    reviewed: list[str] = []
    # The strategy's own JSON.
    notes: dict[str, Any] = {}
    verdict: Verdict | None = None
    # What the answer's writer lacked, and the draft that it wrote all the same.
    missing_evidence: str | None = None
    draft: str | None = None
    stop: Stop | None = None
    status: RunStatus = "running"
    answer: Any = None

    def for_policy(self) -> "RunState":
        """A policy's own copy. Its node returns the copy's `notes`, after an error too."""
        return self.model_copy(update={"notes": copy.deepcopy(self.notes)})

    def planned(self) -> list[tuple[Step, StepResult]]:
        """The plan's steps outside loop bodies, each with how it stands."""
        steps = walk(self.plan.steps, into_loops=False)
        return [(step, self.results[step.id]) for step in steps if step.id in self.results]

    def finished_steps(self) -> list[Step]:
        return list(finished_steps(self.plan.steps, self.outputs().__contains__))

    def outputs(self) -> dict[str, Any]:
        return {path: r.output for path, r in self.results.items() if r.status == "completed"}

    def failed_steps(self) -> dict[str, StepResult]:
        """The plan's steps that ended badly; causes come before their consequences."""
        ended = [(s.id, r) for s, r in self.planned() if r.is_settled and not r.ended_well]
        return dict(sorted(ended, key=lambda item: item[1].cause == "dependency"))

    @property
    def has_work_left(self) -> bool:
        return any(not result.is_settled for _, result in self.planned())
