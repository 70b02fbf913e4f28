"""The plan format."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Discriminator, Field, Tag, model_validator

from planfold_graphs.basics.limits import PLAN_STEPS

RESERVED = ("params", "deps", "item", "index", "previous")
USUAL_PRIORITY = 3
# An error for each of a million wrong items would take seconds to make.
Names = Annotated[list[str], Field(fail_fast=True)]


def _optional(default: Any, **rules: Any) -> Any:
    """A field that is left out of the JSON while it has its default."""
    return Field(default, exclude_if=lambda value: value == default, **rules)


class BaseStep(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, validate_by_name=True, serialize_by_alias=True
    )
    # The fields that may hold references, and those that hold steps.
    templates: ClassVar[tuple[str, ...]] = ()
    blocks: ClassVar[tuple[str, ...]] = ()

    id: str
    description: str | None = _optional(None)
    depends_on: Names = _optional([])
    priority: int = _optional(USUAL_PRIORITY, ge=1, le=5)
    max_retries: int = _optional(2, ge=0, le=10)
    timeout_s: float | None = _optional(None, gt=0, allow_inf_nan=False)
    expect: str | None = _optional(None)

    @property
    def children(self) -> list["Step"]:
        return [child for block in self.blocks for child in getattr(self, block)]


class ToolStep(BaseStep):
    templates = ("args",)
    kind: Literal["tool"] = "tool"
    tool: str
    args: dict[str, Any] = {}


class LlmStep(BaseStep):
    templates = ("prompt",)
    kind: Literal["llm"] = "llm"
    prompt: str = Field(min_length=1)
    output_schema: dict[str, Any] | None = _optional(None)


class AgentStep(BaseStep):
    templates = ("goal",)
    kind: Literal["agent"] = "agent"
    goal: str = Field(min_length=1)
    tools: Names | None = _optional(None)
    max_turns: int = _optional(6, ge=1, le=1000)


class SubtaskStep(BaseStep):
    templates = ("goal",)
    kind: Literal["subtask"] = "subtask"
    goal: str = Field(min_length=1)
    tools: Names | None = _optional(None)


class GroupStep(BaseStep):
    blocks = ("steps",)
    kind: Literal["sequence", "parallel"]
    steps: list["Step"] = Field(min_length=1)


class ConditionStep(BaseStep):
    templates = ("if_",)
    blocks = ("then", "else_")
    kind: Literal["condition"] = "condition"
    if_: str = Field(alias="if")
    then: list["Step"] = []
    else_: list["Step"] = _optional([], alias="else")


class LoopStep(BaseStep):
    templates = ("over", "until")
    blocks = ("steps",)
    kind: Literal["loop"] = "loop"
    over: list[Any] | str | None = _optional(None)
    until: str | None = _optional(None)
    max_iterations: int = _optional(10, ge=1)
    steps: list["Step"] = Field(min_length=1)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if (self.over is None) == (self.until is None):
            raise ValueError("a loop needs either `over` or `until`")
        return self


class AskStep(BaseStep):
    templates = ("question",)
    kind: Literal["ask"] = "ask"
    question: str = Field(min_length=1)


KINDS = ("tool", "llm", "agent", "subtask", "sequence", "parallel", "condition", "loop", "ask")
MODEL_KINDS = ("llm", "agent", "subtask")
BLOCK_KEYS = ("steps", "then", "else")


def _form(step: Any) -> str:
    kind = step.get("kind", "tool") if isinstance(step, dict) else getattr(step, "kind", "tool")
    return "<group>" if kind in ("sequence", "parallel") else f"<{kind}>"


Step = Annotated[
    Annotated[ToolStep, Tag("<tool>")]
    | Annotated[LlmStep, Tag("<llm>")]
    | Annotated[AgentStep, Tag("<agent>")]
    | Annotated[SubtaskStep, Tag("<subtask>")]
    | Annotated[GroupStep, Tag("<group>")]
    | Annotated[ConditionStep, Tag("<condition>")]
    | Annotated[LoopStep, Tag("<loop>")]
    | Annotated[AskStep, Tag("<ask>")],
    Discriminator(
        _form,
        custom_error_type="unknown_kind",
        custom_error_message=f"`kind` must be one of {', '.join(KINDS)}",
    ),
]


class Plan(BaseModel):
    """Steps that form a graph through their references and `depends_on`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    steps: list[Step]

    @model_validator(mode="before")
    @classmethod
    def _is_not_endless(cls, data: Any) -> Any:
        if count_steps(data) > PLAN_STEPS:
            raise ValueError(f"it has over {PLAN_STEPS:,} steps, the limit for any plan")
        return data

    def walk(self) -> Iterator[Step]:
        """Every step, also those inside groups, conditions and loops."""
        return walk(self.steps)


def count_steps(data: Any) -> int:
    """The steps in what is meant to be a plan, before it is read. It stops at the limit."""
    if isinstance(data, Plan):
        return sum(1 for _ in data.walk())
    count, holders = 0, [{"steps": data} if isinstance(data, list) else data]
    while holders and count <= PLAN_STEPS:
        holder = holders.pop()
        for block in map(holder.get, BLOCK_KEYS) if isinstance(holder, dict) else ():
            if isinstance(block, list):
                count += len(block)
                holders += block
    return count


def walk(steps: Iterable[Step], *, into_loops: bool = True) -> Iterator[Step]:
    """Each step, followed by the steps inside it."""
    for step in steps:
        yield step
        if step.blocks and (into_loops or not isinstance(step, LoopStep)):
            yield from walk(step.children, into_loops=into_loops)


for _model in (GroupStep, ConditionStep, LoopStep, Plan):
    _model.model_rebuild()
