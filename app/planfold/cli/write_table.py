"""A run's writes as rows of text: what was called, and what came of it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from planfold.cli.terminal import aligned, one_line
from planfold_graphs.basics.values import preview
from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.fields import Write
from planfold_graphs.contract.run import Run
from planfold_graphs.plan.display import describe_call

_PREVIEW = 200
# Of those made as proposed. No other write is ever left out.
_MOST_PLAIN = 20


class Row(NamedTuple):
    outcome: str
    step: str
    text: str


class WriteTable:
    def __init__(self, run: Run, *, is_whole: bool = False) -> None:
        counts = Counter(write.outcome for write in run.writes)
        # An open preview has a table of its own.
        held = {write.step_id for asked in run.waiting_for for write in asked.writes or ()}
        writes = [w for w in run.writes if not (w.outcome == "pending" and w.step_id in held)]
        self.heading = f"Writes: {', '.join(f'{n:,} {name}' for name, n in counts.items())}"
        self.rows: list[Row] = []
        plain, most = 0, len(writes) if is_whole else _MOST_PLAIN
        for write in writes:
            is_plain = write.outcome == "made" and write.proposed_args is None
            plain += is_plain
            if not is_plain or plain <= most:
                self.rows += _rows(write)
        more = f"  and {plain - most:,} more made, which `planfold runs show` lists"
        self.footer = [more] if plain > most else []

    def lines(self) -> list[str]:
        return [self.heading, *_indented(self.rows), *self.footer, ""] if self.rows else []


def notes_on(asked: InputRequest) -> Iterator[str]:
    """What a person must know beside a call's arguments, to decide on it."""
    if asked.summary:
        yield one_line(f"In short: {asked.summary}", 2000)
    if asked.untrusted:
        yield one_line(f"Untrusted: {', '.join(asked.untrusted)}")
    if asked.rule:
        yield one_line(f"Rule: {asked.rule}")
    for words, write in (
        ("It may repeat this write:", asked.repeats),
        ("It would take the place of this write:", asked.stands_in_for),
    ):
        if write:
            yield words
            yield from _indented(_rows(write))


def _indented(rows: Sequence[Row]) -> list[str]:
    return [f"  {line}" for line in aligned(rows)]


def _rows(write: Write) -> list[Row]:
    args = write.args if isinstance(write.args, dict) else {"args": write.args}
    # Cut apart, so that long arguments cannot push the result off the line.
    text = one_line(describe_call(write.tool, args), 3 * _PREVIEW)
    if write.outcome == "made":
        text += f" → {preview(write.output, _PREVIEW)}"
    elif write.error:
        text += f" → {write.error.message}"
    rows = [Row(write.outcome, write.step_id, one_line(text))]
    if write.proposed_args is not None:
        rows.append(Row("", "", one_line(f"edited: {_edits(write.proposed_args, args)}")))
    return rows


def _edits(proposed: Any, args: dict[str, Any]) -> str:
    if not isinstance(proposed, dict):
        return f"it was {preview(proposed, _PREVIEW)}"
    changes = [
        f"{name} was {preview(proposed[name], _PREVIEW) if name in proposed else 'not given'}"
        for name in proposed | args
        if name not in proposed or name not in args or proposed[name] != args[name]
    ]
    return ", ".join(changes) or "nothing was changed"
