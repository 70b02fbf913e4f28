"""What the operator gives to every run."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypedDict

from pydantic import BaseModel, ConfigDict, Field

from planfold_graphs.basics.limits import MB, UPLOAD_MB
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract.request import Limits, RunRequest
from planfold_graphs.errors import Issue, RequestError
from planfold_graphs.llm.model import Model, Role
from planfold_graphs.plan.model import KINDS, Plan
from planfold_graphs.runtime.agents import NamedAgent
from planfold_graphs.runtime.memory import REMEMBER, remember_tool
from planfold_graphs.runtime.rules import Rulebook
from planfold_graphs.tools.file_store import FileStore
from planfold_graphs.tools.tool import Tool

if TYPE_CHECKING:
    from langgraph.store.base import BaseStore

# An operator's own rule. It gives an issue, or a message, for each thing that a plan breaks.
PlanCheck = Callable[[Plan, RunRequest], Iterable[Issue | str] | None]

# The tools of a run that has these uploads. Given none, they are only to be looked at.
UploadTools = Callable[[FileStore | None, Sequence[str]], Mapping[str, Tool]]

CEILINGS = Limits(
    max_plan_steps=1000,
    max_steps=10_000,
    max_replans=20,
    max_rounds=1000,
    max_model_calls=10_000,
    max_seconds=86_400,
    max_parallel=256,
    max_depth=10,
)


class Specialist(BaseModel):
    """An agent to which a coordinator can give a part of a goal."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    instructions: str = Field(min_length=1)
    # None for all the tools of the run.
    tools: list[str] | None = None


class ModelChoice(TypedDict, total=False):
    """The fields of `EngineConfig` that follow from the choice of a model."""

    models: Mapping[Role, Model]
    step_kinds: Collection[str]
    is_planner_embedded: bool
    answer_may_object: bool


@dataclass(frozen=True, kw_only=True)
class EngineConfig:
    # Empty, or a model for every role.
    models: Mapping[Role, Model] = field(default_factory=dict)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    # Standing rules and tone, for every model call.
    instructions: str = ""
    checks: Sequence[PlanCheck] = ()
    rules: Rulebook = field(default_factory=Rulebook)
    specialists: Mapping[str, Specialist] = field(default_factory=dict)
    agents: Mapping[str, NamedAgent] = field(default_factory=dict)
    # By the name of a model that an agent asks for.
    agent_models: Mapping[str | None, ModelChoice] = field(default_factory=dict)
    # The kinds of step that models are offered.
    step_kinds: Collection[str] = KINDS
    is_planner_embedded: bool = False
    # Whether the answer's model is told that it may ask for more. A very small one always would.
    answer_may_object: bool = True
    ceilings: Limits = CEILINGS
    early_start: bool = True
    # Whether a request may say `approve: none`.
    allow_unapproved_writes: bool = True
    # For a call whose step sets no `timeout_s`.
    tool_timeout_s: float = 120
    # Where memories are kept.
    store: "BaseStore | None" = None
    file_store: FileStore | None = None
    upload_tools: UploadTools | None = None
    max_upload_bytes: int = UPLOAD_MB * MB

    def agent(self, name: str) -> NamedAgent:
        if name not in self.agents:
            hint = suggest(name, self.agents) or f" There are: {', '.join(self.agents) or 'none'}."
            raise RequestError(f"There is no agent {name[:100]}.{hint}", code="unknown_agent")
        return self.agents[name]

    def for_request(self, request: RunRequest) -> "EngineConfig":
        """With the files, model, rules and instructions of the request and its agent."""
        tools = self.with_files(request.files).tools
        agent = self.agent(request.agent) if request.agent is not None else NamedAgent()
        rules = Rulebook([*self.rules.lists, agent.rules])
        denials = rules.denials(tools if request.tools is None else request.tools)
        parts = (self.instructions, agent.instructions, request.instructions, denials)
        instructions = "\n\n".join(filter(None, map(str.strip, parts)))
        models = self.agent_models.get(agent.model, ModelChoice())
        return replace(self, tools=tools, instructions=instructions, rules=rules, **models)

    def with_files(self, ids: Sequence[str] | None) -> "EngineConfig":
        """With the tools of a run that has these uploads."""
        if not (ids and self.upload_tools):
            return self
        return replace(self, tools={**self.tools, **self.upload_tools(self.file_store, ids)})

    @property
    def tools_for_uploads(self) -> Mapping[str, Tool]:
        return self.upload_tools(None, ()) if self.upload_tools else {}

    @property
    def every_tool(self) -> Mapping[str, Tool]:
        """With those that only a run with uploads or a memory has."""
        return {**self.tools_with(memory="any"), **self.tools_for_uploads}

    def tools_with(self, memory: str | None) -> Mapping[str, Tool]:
        """The tools of a run that names this memory. An operator's own `remember` wins."""
        if memory is None or REMEMBER in self.tools:
            return self.tools
        return {**self.tools, REMEMBER: remember_tool(self.store, memory)}
