"""What callers are told of plans, tools, strategies, memories and past runs."""

from typing import Annotated, Any

from pydantic import Field

from planfold_graphs.contract.fields import Open, Record, Time, Usage
from planfold_graphs.contract.request import Approval, Limits
from planfold_graphs.contract.run import Run, RunSummary
from planfold_graphs.errors import Error, Issue
from planfold_graphs.plan.complexity import Complexity
from planfold_graphs.plan.flows import Flow
from planfold_graphs.plan.model import Plan
from planfold_graphs.tools.tool import Effect, Tool


class PlanReport(Record):
    valid: bool
    issues: list[Issue] = []
    plan: Annotated[Plan | None, Open] = None
    complexity: Complexity | None = Field(default=None, description="Null unless it is valid.")
    mermaid: str | None = Field(default=None, description="The plan as a Mermaid flowchart.")
    flows: list[Flow] = Field(default=[], description="Where untrusted results reach writes.")
    usage: Usage | None = Field(default=None, description="What it took to write the plan.")


class ToolInfo(Record):
    name: str
    description: str
    parameters: dict[str, Any] = Field(description="A JSON Schema of the arguments.")
    effect: Annotated[Effect, Open]
    idempotent: bool
    untrusted: bool = False

    @classmethod
    def of(cls, tool: Tool) -> "ToolInfo":
        return cls(**{name: getattr(tool, name) for name in cls.model_fields})


class StrategyInfo(Record):
    name: str
    description: str
    options: dict[str, Any] = Field(description="A JSON Schema of the request's `options`.")


class RunPage(Record):
    runs: list[RunSummary]
    next: str | None = Field(description="Give it as `cursor` for older runs; null at the end.")


class ModelCall(Record):
    """One try of a call. The fields from `reply` on are null until it has ended."""

    seq: int = Field(description="Of the event with which it began.")
    time: Time
    role: str
    purpose: str
    model: str
    step_id: str | None = None
    messages: list[dict[str, Any]] | None = Field(default=None, description="Null for 0.1.0's.")
    tools: list[dict[str, Any]] = []
    reply_schema: dict[str, Any] | None = None
    max_output_tokens: int | None = None
    temperature: float | None = None
    reply: dict[str, Any] | None = None
    finish: str | None = None
    error: Error | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    seconds: float | None = None


class Thread(Record):
    id: str
    runs: list[Run] = Field(description="Oldest first.")


class ThreadSummary(Record):
    id: str
    run_count: int
    last_run: RunSummary


class ThreadPage(Record):
    threads: list[ThreadSummary] = Field(description="The last one used comes first.")
    next: str | None = Field(description="Give it as `cursor` for more; null at the end.")


class Upload(Record):
    id: str
    name: str
    bytes: int


class UploadPage(Record):
    files: list[Upload]
    next: str | None = Field(description="Give it as `cursor` for more; null at the end.")


class AgentInfo(Record):
    """What is null is left to the request."""

    name: str
    description: str
    tools: list[str] | None
    model: str | None
    strategy: str | None
    approve: Annotated[Approval | None, Open]
    limits: dict[str, float]


class ServiceInfo(Record):
    version: str
    owner: str | None = Field(description="Whose key this is; null on a service without keys.")
    models: dict[str, str] = Field(description="By role. Empty if only ready plans can run.")
    ceilings: Annotated[Limits, Open] = Field(description="The most that `limits` may ask for.")
    max_upload_bytes: int | None = None


class Lesson(Record):
    id: str
    text: str
    run_id: str | None = Field(description="The run that left it; null if a person did.")
    time: Time


class Memory(Record):
    name: str
    blocks: dict[str, str] = Field(description="Text by label. Only people write these.")
    lessons: list[Lesson] = Field(description="Oldest first.")


class MemoryPage(Record):
    memories: list[str] = Field(description="Their names.")
    next: str | None = Field(description="Give it as `cursor` for more; null at the end.")
