"""The graph's state."""

import copy
from typing import Any

from pydantic import BaseModel

from planfold_graphs.contract.fields import RunStatus, StopReason, VerdictKind
from planfold_graphs.contract.run import StepResult
from planfold_graphs.errors import (
    BudgetError,
    Error,
    ModelError,
    PlanError,
    PlanfoldError,
    RejectedError,
    StoreError,
)
from planfold_graphs.plan.model import Plan, Step, walk
from planfold_graphs.runtime.journal import Journal

Update = dict[str, Any]


class Stop(BaseModel):
    """Why a run ends short of its goal."""

    reason: StopReason
    error: Error

    @classmethod
    def because(cls, reason: StopReason, message: str) -> "Stop":
        return cls(reason=reason, error=Error(code=reason, message=message))

    @classmethod
    def of(cls, error: PlanfoldError) -> "Stop":
        """The end that `error` brings. A store that fails ends nothing: the run is resumed."""
        if isinstance(error, StoreError):
            raise error
        if isinstance(error, Halted):
            return error.stop
        reasons: dict[type, StopReason] = {
            RejectedError: "rejected",
            BudgetError: "budget",
            ModelError: "model_error",
            PlanError: "invalid_plan",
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


class RunState(BaseModel):
    run_id: str = ""
    plan: Plan = Plan(steps=[])
    # By step path, such as `s1` or `each[2].price`. Steps of replaced plans stay.
    results: dict[str, StepResult] = {}
    replan_count: int = 0
    # The strategy's planned iterations so far; the first plan is round 1.
    rounds: int = 1
    # Every change of the plan: replans, rounds and a person's edits.
    revision: int = 0
    # Whether the plan must be put to a person before it runs.
    needs_approval: bool = False
    # Completed steps that the judge has passed.
    reviewed: list[str] = []
    # The strategy's own JSON. Policies change it in place, and it survives a crash.
    notes: dict[str, Any] = {}
    verdict: Verdict | None = None
    # Why the draft of the answer went back to the judge, and what it said beside that.
    objection: str | None = None
    draft: str | None = None
    stop: Stop | None = None
    status: RunStatus = "running"
    answer: Any = None

    def key(self, name: str) -> str:
        """A journal key that a resumed run makes again at this point, and at no other."""
        return f"{name}@{self.revision}.{len(self.reviewed)}.{int(self.objection is not None)}"

    def snapshot(self) -> dict[str, Any]:
        """What a resumed run needs beside the journal's events."""
        kept = {"replan_count", "rounds", "revision", "needs_approval", "reviewed", "notes"}
        return self.model_dump(mode="json", include=kept, exclude_defaults=True)

    @classmethod
    def saved_in(cls, journal: Journal) -> "RunState":
        """The last snapshot that a journal holds."""
        return cls.model_validate(
            copy.deepcopy(
                next(e.data["state"] for e in reversed(journal.entries) if "state" in e.data)
            )
        )

    def planned(self) -> list[tuple[Step, StepResult]]:
        """The plan's steps outside loop bodies, each with how it stands."""
        steps = walk(self.plan.steps, into_loops=False)
        return [(step, self.results[step.id]) for step in steps if step.id in self.results]

    def outputs(self) -> dict[str, Any]:
        return {path: r.output for path, r in self.results.items() if r.status == "completed"}

    def setbacks(self) -> dict[str, StepResult]:
        """The plan's steps that ended badly; causes come before their consequences."""
        ended = [(s.id, r) for s, r in self.planned() if r.is_settled and not r.is_sound]
        return dict(sorted(ended, key=lambda item: item[1].cause == "dependency"))

    @property
    def has_work_left(self) -> bool:
        return any(not result.is_settled for _, result in self.planned())
