"""A run as a view that changes in place: its steps, the judge's notes and the answer."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self, TextIO

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from planfold.cli.lines import answer_of, call_of, ending_of, line_for
from planfold.cli.terminal import one_line, printable
from planfold.cli.write_table import WriteTable
from planfold.endings import is_failure, run_state, step_state
from planfold_graphs.basics.values import preview
from planfold_graphs.contract import events
from planfold_graphs.contract.events import CutEvent, Event
from planfold_graphs.contract.fields import HANDED_BACK, now
from planfold_graphs.contract.run import Run, StepResult
from planfold_graphs.plan.display import describe
from planfold_graphs.plan.model import walk
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.fold import Fold

_MARKS = {
    "pending": ("○", "dim"),
    "waiting": ("?", "yellow"),
    "completed": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "cancelled": ("-", "yellow"),
    **dict.fromkeys(HANDED_BACK, ("↩", "cyan")),
}
# Any other ending or outcome is yellow.
_ENDING_STYLES = {"completed": "green", "failed": "red", **dict.fromkeys(HANDED_BACK, "cyan")}
_OUTCOME_STYLES = {"made": "green", "failed": "red", "unknown": "bold red", "withdrawn": "dim"}
_MOST_ROWS = 60
_NOTES = 4
_ANSWER_LINES = 8
# The table shows these, or they say nothing that the ending does not.
_NO_NOTE = ("run.started", "plan.created", "step.", "input.", "tool.", "write.")


class LiveView:
    def __init__(self, output: TextIO) -> None:
        self._console = Console(file=output, highlight=False, markup=False, emoji=False)
        self._fold = Fold(Run(id=""))
        self._described: dict[str, str] = {}
        self._activity: dict[str, str] = {}
        self._notes: list[str] = []
        self._answer = ""
        self._spinner = Spinner("dots", style="cyan")
        # Rich draws from a thread of its own.
        self._lock = threading.Lock()
        self._live = Live(console=self._console, get_renderable=self._frame, transient=True)

    def __enter__(self) -> Self:
        self._live.start(refresh=True)
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._live.stop()
        self._console.print(self._steps(_MOST_ROWS))
        yield
        self._console.print()
        self._live = Live(console=self._console, get_renderable=self._frame, transient=True)
        self._live.start(refresh=True)

    def show(self, event: Event) -> None:
        whole = {"whole": getattr(event, event.bulky)} if isinstance(event, CutEvent) else {}
        with self._lock:
            self._fold.apply(Entry(event, data=whole))
            self._take_in(event)

    def conclude(self, run: Run) -> None:
        self._fold.run = run
        if run.steps or self._notes:
            self._console.print(self._steps(_MOST_ROWS), *self._latest_notes(), "", sep="\n")
        for line in answer_of(run):
            self._console.print(line, soft_wrap=True)
        if (writes := WriteTable(run)).rows:
            self._console.print(_drawn(writes))
        first, *rest = ending_of(run)
        ending = Text(first, style="dim")
        colour = _ENDING_STYLES.get(run_state(run), "yellow")
        ending.stylize(f"not dim {colour}", 0, first.index(":"))
        self._console.print(ending, *rest, sep="\n", soft_wrap=True)

    def _take_in(self, event: Event) -> None:
        match event:
            case events.PlanCreated() | events.PlanRevised():
                self._described |= {step.id: describe(step) for step in walk(event.plan.steps)}
            case events.StepPlanned() | events.StepRepaired():
                self._described |= {step.id: describe(step) for step in walk(event.steps)}
            case events.StepRetrying():
                self._activity[event.step_id] = f"attempt {event.attempt}: {event.error.message}"
            case events.StepRepairing():
                self._activity[event.step_id] = f"repairing: {event.error.message}"
            case events.ToolCalled():
                self._activity[event.step_id] = call_of(event.tool, event.args) or ""
            case events.WriteHeld():
                self._activity[event.step_id] = "held for the preview"
            case events.StepStarted():
                self._activity.pop(event.step_id, None)
            case events.AnswerDelta():
                self._answer += event.text
            case events.AnswerReset():
                self._answer = ""
        is_routine = isinstance(event, events.JudgeVerdict) and (
            event.verdict != "replan" or event.is_round
        )
        if not (is_routine or event.type.startswith(_NO_NOTE)) and (line := line_for(event)):
            self._notes.append(one_line(line))

    def _frame(self) -> RenderableType:
        with self._lock:
            run = self._fold.run
            answer = Text(printable(self._answer)).wrap(self._console, self._console.width)
            tail = [Text(), *answer[-_ANSWER_LINES:]] if self._answer else []
            rows = max(3, self._console.height - len(tail) - _NOTES - 4)
            is_busy = any(step.status == "running" for step in run.steps.values())
            doing = "planning" if run.plan is None else "working" if is_busy else "thinking"
            status = Text.assemble(self._spinning(), f" {doing}", style="dim")
            return Group(self._steps(rows), *self._latest_notes(), *(tail or [status]))

    def _spinning(self) -> Text:
        return Text.assemble(self._spinner.render(self._console.get_time()))  # type: ignore[arg-type]

    def _latest_notes(self) -> list[Text]:
        notes = self._notes[-_NOTES:]
        return [Text(note, "yellow", no_wrap=True, overflow="ellipsis") for note in notes]

    def _steps(self, most: int) -> RenderableType:
        steps = self._fold.run.steps
        # Where they do not all fit, those at work or in trouble come first.
        urgency = {"failed": 0, "waiting": 0, "running": 1, "pending": 3}
        shown = set(sorted(steps, key=lambda path: urgency.get(steps[path].status, 2))[:most])
        table = Table.grid(padding=(0, 1), expand=bool(steps))
        for ratio in (None, None, 1, 1, None):
            table.add_column(no_wrap=True, overflow="ellipsis", ratio=ratio)
        for path in _nested_order(steps):
            if path in shown:
                table.add_row(*self._row(path, steps[path]))
        hidden = len(steps) - len(shown)
        return Group(table, Text(f"  and {hidden:,} more steps", "dim")) if hidden else table

    def _row(self, path: str, step: StepResult) -> list[Text]:
        described = self._described.get(path.rpartition(".")[2], step.kind)
        what = call_of(step.tool, step.args) if step.args is not None else described
        if step.status == "completed":
            result = Text(one_line(f"→ {preview(step.output, 300)}"), "dim")
        elif step.error and is_failure(step.error):
            result = Text(one_line(step.error.message), "red")
        elif step.error:
            result = Text(one_line(f"{step.error.code}: {step.error.message}"), "cyan")
        else:
            result = Text(one_line(step.reason or self._activity.get(path, "")), "dim")
        taken = (step.finished_at or now()) - step.started_at if step.started_at else None
        return [
            Text(*mark) if (mark := _MARKS.get(step_state(step))) else self._spinning(),
            Text(path, "bold"),
            Text(one_line(what or "")),
            result,
            Text(f"{taken.total_seconds():.1f} s" if taken else "", "dim", justify="right"),
        ]


def _drawn(writes: WriteTable) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(style="bold", overflow="fold")
    table.add_column(overflow="fold")
    for outcome, step, text in writes.rows:
        table.add_row(Text(outcome, _OUTCOME_STYLES.get(outcome, "yellow")), Text(step), Text(text))
    footer = (Text(line, "dim") for line in writes.footer)
    return Group(Text(writes.heading, "bold"), Padding.indent(table, 2), *footer, Text())


def _nested_order(steps: dict[str, StepResult]) -> list[str]:
    """The paths as they came, but with each iteration or subtask together, under its step."""
    places = {path: number for number, path in enumerate(steps)}

    def rank(path: str) -> list[tuple[int, int]]:
        ranks = []
        for step in re.finditer(r"\w+(?=\[(\d+)\]|\.|$)", path):
            ranks.append((places.get(path[: step.end()], 0), int(step[1] or -1)))
        return ranks

    return sorted(steps, key=rank)
