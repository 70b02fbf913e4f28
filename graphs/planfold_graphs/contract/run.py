"""A run as callers see it. It is nothing but its journal's entries, folded."""

import re
from typing import Annotated, Any

from pydantic import Field

from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.fields import (
    ENDED,
    Artifact,
    Citation,
    Open,
    Record,
    RunStatus,
    SkipCause,
    StepStatus,
    StopReason,
    Time,
    Usage,
    Write,
    if_set,
    now,
)
from planfold_graphs.contract.request import RunRequest
from planfold_graphs.errors import Error
from planfold_graphs.plan.model import Plan


class StepResult(Record):
    status: StepStatus = "pending"
    kind: str = "tool"
    tool: str | None = None
    args: Any = Field(default=None, description="With references resolved.")
    output: Any = None
    # What its tools guessed or left out.
    notes: list[str] | None = if_set()
    error: Error | None = None
    reason: str | None = Field(default=None, description="Why it was skipped or cancelled.")
    cause: SkipCause | None = None
    attempts: int = 0
    started_at: Time | None = None
    finished_at: Time | None = None

    @property
    def is_settled(self) -> bool:
        return self.status not in ("pending", "running", "waiting")

    @property
    def ended_well(self) -> bool:
        """Whether it ended as the plan meant it to."""
        return self.status == "completed" or self.cause == "not_taken"


class RunSummary(Record):
    id: str
    status: RunStatus = "queued"
    stop_reason: StopReason | None = None
    goal: str | None = None
    strategy: str = "plan_execute"
    thread_id: str | None = None
    agent: str | None = None
    progress: int = Field(default=0, description="The share of the plan that is done, 0 to 100.")
    replan_count: int = 0
    metadata: dict[str, Any] = {}
    usage: Usage = Field(default_factory=Usage)
    error: Error | None = None
    created_at: Time = Field(default_factory=now)
    finished_at: Time | None = None
    last_seq: int = Field(default=0, description="The `seq` of the last event that this shows.")

    @property
    def has_ended(self) -> bool:
        return self.status in ENDED


class Run(RunSummary):
    plan: Annotated[Plan | None, Open] = None
    steps: dict[str, StepResult] = {}
    answer: Any = None
    citations: list[Citation] = []
    writes: list[Write] = []
    files: list[str] = Field(default=[], description="The ids of the uploads that it can read.")
    artifacts: list[Artifact] = []
    waiting_for: list[InputRequest] = []

    @classmethod
    def of(cls, request: RunRequest, **known: Any) -> "Run":
        """The run before its first entry."""
        echoed = {"goal", "strategy", "metadata", "thread_id", "agent"}
        return cls(**request.model_dump(include=echoed), files=request.files or [], **known)


def is_top_level(path: str) -> bool:
    """Whether a step is outside every loop and subtask."""
    return "." not in path


def prefix_of(path: str) -> str:
    return re.sub(r"[^.]*$", "", path)


def outermost(path: str) -> str:
    """The id of the plan's own step that is, or holds, this one."""
    return re.split(r"[.\[]", path)[0]


def in_any_iteration(path: str) -> str:
    return re.sub(r"\[\d+\]", "[]", path)
