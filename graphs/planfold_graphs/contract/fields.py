"""The types that runs and events share."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema, WrapValidator

from planfold_graphs.basics.values import shrink
from planfold_graphs.errors import Error

MAX_EVENT_VALUE = 16_000


def now() -> datetime:
    return datetime.now(UTC)


def timestamp(time: datetime) -> str:
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")


def _or_as_it_is(value: Any, validate: Callable[[Any], Any]) -> Any:
    try:
        return validate(value)
    except ValueError:
        return value


# A newer server may send values that this version does not know.
Open = WrapValidator(_or_as_it_is)

Time = Annotated[
    datetime,
    PlainSerializer(timestamp, when_used="json"),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
RunStatus = Annotated[
    Literal["queued", "running", "waiting", "completed", "partial", "failed", "cancelled"], Open
]
StepStatus = Annotated[
    Literal["pending", "running", "waiting", "completed", "failed", "skipped", "cancelled"], Open
]
StopReason = Annotated[
    Literal[
        "answered",
        "declined",
        "needs_input",
        "no_progress",
        "replan_limit",
        "step_failed",
        "budget",
        "invalid_plan",
        "model_error",
        "rejected",
        "cancelled",
        "internal_error",
    ],
    Open,
]
SkipCause = Annotated[Literal["not_taken", "dependency", "budget", "replaced", "stopped"], Open]
RequestKind = Annotated[Literal["plan", "tool", "preview", "question", "unknown_outcome"], Open]
VerdictKind = Annotated[Literal["continue", "replan", "no_progress", "finish"], Open]
WriteOutcome = Annotated[
    Literal["made", "failed", "rejected", "denied", "withdrawn", "unknown", "pending"], Open
]

# The stop reasons of a run that answered with a refusal or a question. Neither is a failure.
HANDED_BACK = ("declined", "needs_input")
ENDED = ("completed", "partial", "failed", "cancelled")


def if_set() -> Any:
    """A field that is left out of the JSON while it is None."""
    return Field(default=None, exclude_if=lambda value: value is None)


class Record(BaseModel):
    """Data that planfold reports: each field is there, even one that has a default."""

    model_config = ConfigDict(json_schema_serialization_defaults_required=True)


class Usage(Record):
    model_calls: int = 0
    tool_calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = None


class Citation(Record):
    step_id: str
    source: str | None = None


class Artifact(Record):
    """A file that the run has made."""

    name: str
    media_type: str
    bytes: int
    step_id: str


class Write(Record):
    """A call of a tool that writes, and what came of it."""

    step_id: str
    tool: str
    args: Any
    outcome: WriteOutcome = "pending"
    output: Any = None
    error: Error | None = None
    # What was asked for, where a person edited it.
    proposed_args: Any = if_set()

    def for_event(self) -> "Write":
        values = ("args", "output", "proposed_args")
        return self.model_copy(
            update={n: shrink(getattr(self, n), MAX_EVENT_VALUE) for n in values}
        )
