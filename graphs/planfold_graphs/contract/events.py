"""Everything that happens in a run, as the events that clients receive."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from planfold_graphs.contract import fields
from planfold_graphs.contract.fields import Artifact, Citation, Open, Record, Write, if_set
from planfold_graphs.contract.request import DecisionKind
from planfold_graphs.errors import Error
from planfold_graphs.plan.model import Plan, Step


class Event(Record):
    """An event of a type that this version does not know keeps its fields as attributes."""

    model_config = ConfigDict(extra="allow")

    run_id: str = ""
    seq: int = 0
    time: fields.Time = Field(default_factory=fields.now)
    type: str


class CutEvent(Event):
    """An event with a value that may be large. It is cut here, and whole in the run."""

    bulky: ClassVar[str]
    truncated: bool = Field(default=False, exclude_if=lambda value: not value)


class RunStarted(Event):
    type: Literal["run.started"] = "run.started"
    goal: str | None
    strategy: str


class RunWaiting(Event):
    """Nothing can go on without a person."""

    type: Literal["run.waiting"] = "run.waiting"


class RunResumed(Event):
    """The run goes on after a decision, a restart or a takeover."""

    type: Literal["run.resumed"] = "run.resumed"


class RunRestored(Event):
    """The run comes from a backup, and may have made writes that its events do not show."""

    type: Literal["run.restored"] = "run.restored"


class RunFinished(CutEvent):
    bulky = "answer"
    type: Literal["run.finished"] = "run.finished"
    status: fields.RunStatus
    stop_reason: fields.StopReason
    answer: Any = None
    citations: list[Citation] = []
    writes: list[Write] = []
    artifacts: list[Artifact] = []
    usage: fields.Usage
    error: Error | None = None


class MemoryRecalled(Event):
    """The run has read its memory. It sees these parts until it ends."""

    type: Literal["memory.recalled"] = "memory.recalled"
    memory: str
    blocks: list[str] = Field(description="Their labels.")
    lessons: list[str] = Field(description="Their ids.")


class PlanCreated(Event):
    type: Literal["plan.created"] = "plan.created"
    plan: Annotated[Plan, Open]


class PlanRevised(Event):
    type: Literal["plan.revised"] = "plan.revised"
    plan: Annotated[Plan, Open]
    reason: str
    replan_count: int
    # The number of the stage that it adds, from 2.
    stage: int | None = if_set()


class StepStarted(CutEvent):
    bulky = "args"
    type: Literal["step.started"] = "step.started"
    step_id: str
    kind: str
    attempt: int = 1
    tool: str | None = if_set()
    args: Any = if_set()


class StepRetrying(CutEvent):
    bulky = "args"
    type: Literal["step.retrying"] = "step.retrying"
    step_id: str
    attempt: int
    tool: str | None = if_set()
    args: Any = if_set()
    error: Error


class StepPlanned(Event):
    """A subtask has its own plan. Its steps are reported as `subtask_id.step_id`."""

    type: Literal["step.planned"] = "step.planned"
    step_id: str
    steps: Annotated[list[Step], Open]


class StepRepairing(Event):
    """A step went wrong, and a repair is being sought."""

    type: Literal["step.repairing"] = "step.repairing"
    step_id: str
    error: Error


class StepRepaired(Event):
    type: Literal["step.repaired"] = "step.repaired"
    step_id: str
    steps: Annotated[list[Step], Open]


class StepCompleted(CutEvent):
    bulky = "output"
    type: Literal["step.completed"] = "step.completed"
    step_id: str
    output: Any = None
    notes: list[str] | None = if_set()


class StepFailed(Event):
    type: Literal["step.failed"] = "step.failed"
    step_id: str
    error: Error


class StepSkipped(Event):
    type: Literal["step.skipped"] = "step.skipped"
    step_id: str
    reason: str
    cause: fields.SkipCause


class StepCancelled(Event):
    type: Literal["step.cancelled"] = "step.cancelled"
    step_id: str
    reason: str


class ToolCalled(CutEvent):
    bulky = "args"
    type: Literal["tool.called"] = "tool.called"
    step_id: str
    call_id: str | None = Field(default=None, description="Its `tool.returned` has the same.")
    tool: str
    args: Any = None
    attempt: int = 1


class ToolReturned(CutEvent):
    bulky = "output"
    type: Literal["tool.returned"] = "tool.returned"
    step_id: str
    call_id: str | None = None
    tool: str
    output: Any = None
    notes: list[str] | None = if_set()
    error: Error | None = if_set()


class ArtifactMade(Artifact, Event):
    """The run has made a file, which takes the place of an earlier one of its name."""

    type: Literal["artifact.made"] = "artifact.made"


class ModelStarted(Event):
    type: Literal["model.started"] = "model.started"
    role: str
    purpose: str
    model: str
    step_id: str | None = if_set()
    estimated_tokens: int
    # How much was cut from the prompt, to fit it to the model's window.
    cut_chars: int | None = if_set()


class ModelCalled(Event):
    type: Literal["model.called"] = "model.called"
    role: str
    purpose: str
    model: str
    step_id: str | None = if_set()
    input_tokens: int
    output_tokens: int
    cost_usd: float | None = None
    seconds: float
    cut_chars: int | None = if_set()
    error: Error | None = if_set()


class JudgeVerdict(Event):
    type: Literal["judge.verdict"] = "judge.verdict"
    verdict: fields.VerdictKind
    reason: str
    # Set on a `replan` that is a planned round or stage, and mends nothing.
    is_round: bool | None = if_set()


class SearchAdded(Event):
    """A node joins a search tree: a thought, an action, a final answer or a candidate plan."""

    type: Literal["search.added"] = "search.added"
    node_id: str
    parent_id: str | None = Field(description="Null for the root.")
    text: str
    is_final: bool = Field(default=False, description="Whether it is an answer.")
    step_id: str | None = Field(default=None, description="The step that takes its action.")


class SearchScored(Event):
    type: Literal["search.scored"] = "search.scored"
    node_id: str
    score: float = Field(description="From 0 to 1.")
    reason: str


class SearchSelected(Event):
    """The search goes on from these nodes, best first; or, with `is_final`, it ends on this one."""

    type: Literal["search.selected"] = "search.selected"
    round: int
    node_ids: list[str]
    is_final: bool = False


class NodeStatistics(Record):
    node_id: str
    visits: int
    value: float = Field(description="The mean of the scores at and below the node.")


class SearchBackpropagated(Event):
    """The statistics of the nodes that a round's scores have changed."""

    type: Literal["search.backpropagated"] = "search.backpropagated"
    round: int
    nodes: list[NodeStatistics]


class QueuedTask(Record):
    step_id: str = Field(description="The step that executes it, once it is first in the queue.")
    text: str


class QueueUpdated(Event):
    """The tasks that are still to do, in the order in which they will run."""

    type: Literal["queue.updated"] = "queue.updated"
    round: int
    tasks: list[QueuedTask]


class DraftWritten(Event):
    """A round's answer, the searches that it asks for, and the sources that it truly cites."""

    type: Literal["draft.written"] = "draft.written"
    round: int
    text: str
    queries: list[str]
    references: list[Citation]


class RoundEvaluated(Event):
    """Whether a round's trial or draft is good enough."""

    type: Literal["round.evaluated"] = "round.evaluated"
    round: int
    passed: bool
    reason: str


class ReflectionWritten(Event):
    """What the model learnt from a failed path, trial or draft. Later rounds see it."""

    type: Literal["reflection.written"] = "reflection.written"
    round: int
    text: str
    node_id: str | None = Field(default=None, description="The end of the path, in a search.")


class CallNotes(Record):
    """What a person should know about a call, beside its arguments."""

    # The tool's own sentence.
    summary: str | None = if_set()
    # An earlier write that the call may be the same as.
    repeats: Write | None = if_set()
    # A write that was not made. To approve the call is to take it in that one's place.
    stands_in_for: Write | None = if_set()
    # The arguments that outsiders may have chosen.
    untrusted: list[str] | None = if_set()
    # The reason of the rule that has the call put to a person; empty if it gives none.
    rule: str | None = if_set()


class HeldWrite(CallNotes):
    step_id: str
    tool: str
    args: Any
    # All that the notes say, in sentences.
    warning: str | None = if_set()
    # What was asked for, where a person edited it in an earlier preview.
    proposed_args: Any = if_set()


class Change(Record):
    """A write's arguments, or what a condition tests, in the last preview and now."""

    step_id: str
    tool: str | None = if_set()
    condition: str | None = if_set()
    before: Any = Field(description="Null for a write that is new.")
    after: Any = Field(description="Null for a write that is gone.")


class WriteHeld(HeldWrite, CutEvent):
    """A write waits for the next preview."""

    bulky = "args"
    type: Literal["write.held"] = "write.held"


class PreviewChecking(Event):
    """A preview is approved. These steps run again, to see whether it still holds."""

    type: Literal["preview.checking"] = "preview.checking"
    step_ids: list[str]


class PreviewConfirmed(Event):
    """Nothing that the preview stood on has changed, so its writes are made."""

    type: Literal["preview.confirmed"] = "preview.confirmed"


class InputRequest(CallNotes):
    """Something that a person must decide."""

    request_id: str
    kind: fields.RequestKind
    step_id: str | None = None
    question: str
    decisions: list[str] = Field(description="The decisions that this request takes.")
    plan: Annotated[Plan | None, Open] = if_set()
    tool: str | None = if_set()
    args: Any = if_set()
    writes: list[HeldWrite] | None = if_set()
    # Why a preview that was approved is put up again.
    changed: list[Change] | None = if_set()


class InputRequired(InputRequest, CutEvent):
    bulky = "args"
    type: Literal["input.required"] = "input.required"


class InputReceived(CutEvent):
    bulky = "value"
    type: Literal["input.received"] = "input.received"
    request_id: str
    kind: fields.RequestKind
    step_id: str | None = None
    decision: Annotated[DecisionKind, Open]
    value: Any = None
    owner: str | None = None


class AnswerDelta(Event):
    type: Literal["answer.delta"] = "answer.delta"
    text: str


class AnswerReset(Event):
    type: Literal["answer.reset"] = "answer.reset"


EVENT_TYPES: dict[str, type[Event]] = {
    kind.model_fields["type"].default: kind
    for kind in (*Event.__subclasses__(), *CutEvent.__subclasses__())
    if kind is not CutEvent
}


def parse_event(data: dict[str, Any]) -> Event:
    return EVENT_TYPES.get(data.get("type", ""), Event).model_validate(data)
