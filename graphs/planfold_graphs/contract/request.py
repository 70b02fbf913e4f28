"""What a caller asks of a run, and what a person decides while it goes on."""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from planfold_graphs.basics.limits import FILES_A_RUN
from planfold_graphs.errors import RequestError
from planfold_graphs.plan.model import Names, Plan

NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$"
LONGEST_THREAD_ID = 200
Approval = Literal["writes", "preview", "plan", "none"]


def checked_name(name: str, kind: str) -> str:
    if not re.fullmatch(NAME_PATTERN, name):
        rule = "Use up to 100 letters, digits, _, . and -, with a letter or digit first."
        raise RequestError(f"{name[:100]!r} cannot be the name of a {kind}. {rule}")
    return name


def is_thread_id(name: str) -> bool:
    """Any one line will do, if it can stand in a URL's path."""
    return name.isprintable() and bool(name.strip(" .")) and len(name) <= LONGEST_THREAD_ID


class Limits(BaseModel):
    """One budget for the whole run, checked before anything is spent."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    max_plan_steps: int = Field(20, ge=1, description="Steps that a model may write in one plan.")
    max_steps: int = Field(1000, ge=1, description="Steps executed, in loops and subtasks too.")
    max_replans: int = Field(1, ge=0, description="Revisions of the plan after a failure.")
    max_rounds: int | None = Field(None, ge=1, description="Rounds of an iterative strategy.")
    max_model_calls: int = Field(50, ge=0, description="Retries count.")
    max_tokens: int | None = Field(None, ge=1, le=2**53, description="Input and output together.")
    max_cost_usd: float | None = Field(None, gt=0)
    max_seconds: float = Field(600, gt=0, description="Waiting for a person is not counted.")
    max_parallel: int = Field(16, ge=1, description="Steps at work at one time.")
    max_depth: int = Field(3, ge=0, description="Levels of subtasks.")


class RunRequest(BaseModel):
    """One of `goal`, `plan` and `recipe` is needed; the rest is optional."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    goal: str | None = Field(None, description="What to achieve.")
    context: JsonValue = Field(None, description="Facts for the planner.")
    constraints: JsonValue = Field(None, description="What the plan must respect.")
    resources: JsonValue = Field(None, description="What the plan may draw on.")
    success_criteria: str | Names | None = Field(None, description="Held by the judge.")
    metadata: dict[str, Any] = Field({}, description="Given to tools; never shown to a model.")
    # Data that is no plan gets this far, so that all its issues can be reported together.
    plan: Plan | dict[str, Any] | list[Any] | None = Field(
        None, union_mode="left_to_right", description="A ready plan: no planning call."
    )
    recipe: str | None = Field(None, description="The name of a saved plan.")
    params: dict[str, Any] = Field({}, description="The values of `${params.name}`.")
    strategy: str = "plan_execute"
    options: dict[str, Any] = Field({}, description="The strategy's own options.")
    tools: Names | None = Field(None, description="Narrows the server's tools for this run.")
    judge: Literal["auto", "rules", "every_step"] = "auto"
    approve: Approval = "writes"
    output_schema: dict[str, Any] | None = Field(None, description="A JSON Schema for `answer`.")
    memory: str | None = Field(None, pattern=NAME_PATTERN, description="Kept across runs.")
    limits: Limits = Limits()
    thread_id: str | None = Field(None, description="The run sees this thread's earlier runs.")
    instructions: str = Field("", description="Rules and tone, after the operator's.")
    agent: str | None = Field(None, description="One of the service's named agents.")
    cite: bool = Field(True, description="Whether the answer's text has citation marks.")
    files: Names | None = Field(None, max_length=FILES_A_RUN, description="The ids of uploads.")
    # No dump has them, so that nothing stores or shows them by mistake.
    secrets: dict[str, str] = Field({}, exclude=True, repr=False, description="For tools alone.")

    @model_validator(mode="before")
    @classmethod
    def _null_is_not_given(cls, data: Any) -> Any:
        """Generated clients send null for each field that their caller left out."""
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    @field_validator("goal")
    @classmethod
    def _is_not_blank(cls, goal: str | None) -> str | None:
        if goal is not None and not goal.strip():
            raise ValueError("it is empty. Say what the run should achieve")
        return goal

    @field_validator("thread_id")
    @classmethod
    def _names_a_thread(cls, name: str | None) -> str | None:
        if name is not None and not is_thread_id(name):
            most = LONGEST_THREAD_ID
            raise ValueError(f"give one line of 1 to {most} characters, not just dots and spaces")
        return name

    @model_validator(mode="after")
    def _names_work(self) -> Self:
        if self.goal is None and self.plan is None and self.recipe is None:
            raise ValueError("give a `goal`, a `plan` or a `recipe`")
        if self.plan is not None and self.recipe is not None:
            raise ValueError("give a `plan` or a `recipe`, not both")
        return self


DecisionKind = Literal["approve", "reject", "edit", "revise", "answer"]


class Decision(BaseModel):
    """A person's reply to an open request."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    request_id: str
    decision: DecisionKind
    value: Any = Field(
        None,
        description="For `edit`, the new plan, the new arguments, or arguments or null by step; "
        "for `revise`, feedback; "
        "for `answer`, the answer; for `reject`, optionally a reason.",
    )
