"""A run as plain lines, one for each thing that happens, for a pipe or a log."""

from contextlib import AbstractContextManager, nullcontext
from typing import Self, TextIO

from planfold.cli.plan_text import counted, outline
from planfold.cli.preview_table import preview_lines
from planfold.cli.terminal import as_json, one_line, printable
from planfold.cli.write_table import WriteTable, notes_on
from planfold.endings import is_failure, run_state
from planfold_graphs.basics.values import preview
from planfold_graphs.contract import events
from planfold_graphs.contract.events import Event
from planfold_graphs.contract.run import Run, RunSummary, StepResult
from planfold_graphs.plan.display import describe_call

_PREVIEW = 200
_SILENT = ("run.", "answer.", "model.")
_COMMON_FIELDS = {"run_id", "seq", "time", "type"}


class Lines:
    def __init__(self, output: TextIO) -> None:
        self._output = output

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        return nullcontext()

    def show(self, event: Event) -> None:
        if (line := line_for(event)) is not None:
            self._print(one_line(line))
        if isinstance(event, events.PlanCreated | events.PlanRevised):
            self._print(*outline(event.plan.steps, "  "))

    def conclude(self, run: Run) -> None:
        self._print("", *answer_of(run), *WriteTable(run).lines(), *ending_of(run))

    def _print(self, *lines: str) -> None:
        for line in lines:
            print(line, file=self._output, flush=True)


def line_for(event: Event) -> str | None:
    match event:
        case events.RunStarted():
            return f"run {event.run_id} started"
        case events.RunRestored():
            return "restored from a backup: it asks before any write, which it may have made since"
        case events.PlanCreated():
            return f"plan: {counted(len(event.plan.steps), 'step')}"
        case events.PlanRevised():
            return f"stage {event.stage}" if event.stage else f"plan revised: {event.reason}"
        case events.StepStarted():
            return f"{event.step_id} started: {call_of(event.tool, event.args) or event.kind}"
        case events.StepRetrying():
            return f"{event.step_id} attempt {event.attempt}, after: {event.error.message}"
        case events.StepRepairing():
            return f"{event.step_id} needs repair: {event.error.message}"
        case events.StepPlanned() | events.StepRepaired():
            how = event.type.removeprefix("step.")
            return f"{event.step_id} {how}: {'; '.join(outline(event.steps))}"
        case events.StepCompleted():
            notes = "".join(f" Note: {note}" for note in event.notes or ())
            return f"{event.step_id} completed: {preview(event.output, _PREVIEW)}{notes}"
        case events.StepFailed():
            how = "failed" if is_failure(event.error) else event.error.code
            return f"{event.step_id} {how}: {event.error.message}"
        case events.StepSkipped() | events.StepCancelled():
            return f"{event.step_id} {event.type.removeprefix('step.')}: {event.reason}"
        case events.ToolCalled():
            return f"{event.step_id} calls {call_of(event.tool, event.args)}"
        case events.ToolReturned():
            result = event.error.message if event.error else preview(event.output, _PREVIEW)
            return f"{event.step_id} got from {event.tool}: {result}"
        case events.JudgeVerdict():
            return f"judge: {'another round' if event.is_round else event.verdict}. {event.reason}"
        case events.InputRequired():
            return f"{event.step_id or event.kind} waits: {event.question}"
        case events.InputReceived():
            return f"{event.step_id or event.kind} decided: {event.decision}"
        case events.ArtifactMade():
            return f"{event.step_id} made {event.name}"
        case events.WriteHeld():
            return f"{event.step_id} held: {call_of(event.tool, event.args)}"
        case events.PreviewChecking():
            return f"preview: checking it, by running {counted(len(event.step_ids), 'step')} again"
        case events.PreviewConfirmed():
            return "preview: it holds, so its writes are made"
        case events.ModelStarted() if event.cut_chars:
            return f"the {event.role}'s prompt was cut by {event.cut_chars:,} characters, to fit"
        case events.ModelCalled() if event.error:
            return f"the {event.role}'s call failed: {event.error.message}"
    if event.type.startswith(_SILENT):
        return None
    fields = event.model_dump(mode="json", exclude=_COMMON_FIELDS)
    return f"{event.type}: {preview(fields, 2 * _PREVIEW)}"


def call_of(tool: str | None, args: object) -> str | None:
    return describe_call(tool, args) if tool and isinstance(args, dict) else tool


def step_summary(step: StepResult) -> str:
    result = step.error.message if step.error else step.reason
    result = preview(step.output, _PREVIEW) if step.status == "completed" else result
    return " → ".join(filter(None, [call_of(step.tool, step.args) or step.kind, result]))


def run_cells(run: RunSummary) -> list[str]:
    started = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}"
    return [started, run_state(run), one_line(run.goal or "(a ready plan)", 70)]


def answer_of(run: Run) -> list[str]:
    if run.answer is None:
        return []
    return [printable(run.answer) if isinstance(run.answer, str) else as_json(run.answer), ""]


def files_of(run: Run) -> list[str]:
    made = ", ".join(f"{one.name} ({one.bytes:,} bytes)" for one in run.artifacts)
    return [printable(f"Made {made}: planfold runs show {run.id} --save FOLDER")] if made else []


def ending_of(run: Run) -> list[str]:
    """How the run ended and what it took, or how to go on with it."""
    usage = run.usage
    facts = [counted(usage.model_calls, "model call"), counted(usage.tool_calls, "tool call")]
    if tokens := usage.input_tokens + usage.output_tokens:
        facts.append(counted(tokens, "token"))
    if usage.cost_usd is not None:
        facts.append(f"${usage.cost_usd:.4f}")
    if run.finished_at:
        facts.append(f"{(run.finished_at - run.created_at).total_seconds():.1f} s")
    state = run_state(run)
    reason = "" if run.stop_reason in (None, "answered", state) else f" ({run.stop_reason})"
    lines = [f"{state}{reason}: {', '.join(facts)}, {run.id}"]
    if run.error:
        lines.append(printable(run.error.message))
    lines += files_of(run)
    for asked in run.waiting_for:
        lines.append(one_line(asked.question))
        lines += [f"  {line}" for line in (*notes_on(asked), *preview_lines(asked))]
        # Not approve|reject: pasted into a shell, that is a pipe which approves.
        decision = f"--request {asked.request_id} --decision DECISION"
        lines.append(f"  planfold runs resume {run.id} {decision}")
        lines.append(f"  DECISION is one of: {', '.join(asked.decisions)}.")
    if run.waiting_for:
        lines.append("Add the --url, or the --db, --model and tools, that the run started with.")
    return lines
