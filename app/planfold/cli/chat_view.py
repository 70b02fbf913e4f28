"""What a chat shows: answers on its output, and all else on stderr."""

import sys
from collections.abc import Sequence
from typing import TextIO

from planfold.cli.lines import answer_of, call_of, ending_of, files_of, line_for
from planfold.cli.plan_text import counted
from planfold.cli.terminal import one_line, printable
from planfold.cli.write_table import WriteTable
from planfold_graphs.contract import events
from planfold_graphs.contract.events import Event
from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.contract.run import Run

_RECALLED = 3


class ChatView:
    def __init__(self, output: TextIO) -> None:
        self._output = output
        self._streamed = ""

    def open(self, name: str, earlier: Sequence[Run], *, is_typed: bool) -> None:
        so_far = f", after {counted(len(earlier), 'turn')}" if earlier else ""
        self.note(f"Thread {name}{so_far}.{' Ctrl-D leaves.' if is_typed else ''}")
        for run in earlier[-_RECALLED:] if is_typed else ():
            self.note(*exchange_of(run))

    def show(self, event: Event) -> None:
        match event:
            # What a program reads cannot be taken back, so it gets only the final answer.
            case events.AnswerDelta() if self._output.isatty():
                self._streamed += event.text
                print(printable(event.text), end="", file=self._output, flush=True)
            case events.AnswerReset():
                self._withdraw()
            case events.StepStarted() | events.ToolCalled() if event.tool:
                self.note(
                    f"  {event.step_id} {one_line(call_of(event.tool, event.args) or '', 200)}"
                )
            case events.StepFailed():
                self.note(f"  {one_line(line_for(event) or '')}")

    def conclude(self, run: Run) -> None:
        if self._streamed and self._streamed == run.answer:
            self._streamed, rest = "", ["", ""]
        else:
            self._withdraw()
            rest = answer_of(run)
        for line in rest:
            print(line, file=self._output, flush=True)
        self.note(*WriteTable(run).lines())
        if run.status != "completed" and run.stop_reason not in HANDED_BACK:
            self.note(*ending_of(run), "")
        else:
            self.note(*files_of(run))

    def note(self, *lines: str) -> None:
        for line in lines:
            print(printable(line), file=sys.stderr, flush=True)

    def _withdraw(self) -> None:
        if self._streamed:
            self._streamed = ""
            print("\n(That answer is withdrawn.)", file=self._output, flush=True)


def exchange_of(run: Run) -> list[str]:
    return [printable(f"> {run.goal or '(a ready plan)'}"), *answer_of(run)]
