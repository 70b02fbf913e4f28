"""Asks the person at the terminal for a decision."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from planfold.cli.options import json_or_text
from planfold.cli.plan_text import formatted, outline
from planfold.cli.preview_table import preview_lines
from planfold.cli.terminal import printable
from planfold.cli.write_table import notes_on
from planfold.formats.yaml_text import read_yaml
from planfold.text import read_text
from planfold_graphs.basics.values import to_json
from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.request import DecisionKind
from planfold_graphs.errors import RequestError
from planfold_graphs.plan.model import Plan

_APPROVAL: dict[str, tuple[DecisionKind, str]] = {
    "y": ("approve", "approve"),
    "n": ("reject", "reject"),
    "e": ("edit", "edit"),
    "f": ("revise", "send back with feedback"),
}
_CHOICES: dict[str, dict[str, tuple[DecisionKind, str]]] = {
    "plan": _APPROVAL,
    "tool": _APPROVAL,
    "unknown_outcome": {
        "r": ("approve", "run it again"),
        "d": ("answer", "it was done"),
        "n": ("reject", "fail the step"),
    },
}


_PLAIN: dict[str, DecisionKind] = {"y": "approve", "yes": "approve", "n": "reject", "no": "reject"}

# Shows a prompt and gives the line that was typed. Raises `EOFError` if the person leaves.
Read = Callable[[str], str]
# By step: a preview's new arguments, or None. The caller keeps them, in case they are refused.
Edits = dict[str, Any]

_ON_ROWS = re.compile(r"(?i)(?P<verb>s|strike|e|edit)\s*(?P<rows>[\d,\s-]*)")


def ask(asked: InputRequest, edits: Edits, read: Read | None = None) -> tuple[DecisionKind, Any]:
    """Raises `EOFError` if the person leaves, and `RequestError` if an edit cannot be read."""
    read = read or _line
    _show(asked, edits)
    if asked.kind == "preview":
        return _decide_on_preview(asked, edits, read)
    if asked.kind == "question":
        answer = read("Your answer (empty to decline): ")
        return ("answer", answer) if answer else ("reject", None)
    choices = {
        k: choice for k, choice in _CHOICES[asked.kind].items() if choice[0] in asked.decisions
    }
    menu = ", ".join(f"[{key}] {label}" for key, (_, label) in choices.items())
    typed = {"yes": "y", "no": "n", **{key: key for key in choices}}
    while (key := typed.get(read(f"{menu}: ").lower())) not in choices:
        pass
    match decision := choices[key][0]:
        case "edit":
            edited = _edited(asked.plan) if asked.plan else _new_arguments(asked.args, read)
            return decision, edited
        case "revise":
            return decision, read("Feedback for the planner: ")
        case "answer":
            return decision, json_or_text(read("Its result: "))
    return decision, None


def ask_in_words(asked: InputRequest, edits: Edits, read: Read) -> tuple[DecisionKind, Any]:
    """As `ask`, but only a bare yes or no decides, and anything else is feedback."""
    if "revise" not in asked.decisions:
        return ask(asked, edits, read)
    _show(asked, edits)
    on_rows = "strike N, edit N, " if asked.writes else ""
    words = _past_edits(asked, edits, read, f"yes, no, {on_rows}or what to change> ")
    decision = _PLAIN.get(words.lower().rstrip(".!"))
    return _with_edits(decision, edits) if decision else ("revise", words)


def _decide_on_preview(asked: InputRequest, edits: Edits, read: Read) -> tuple[DecisionKind, Any]:
    may_revise = "revise" in asked.decisions
    menu = "[y] approve, [n] reject, [s] strike some, [e] edit some"
    menu += ", [f] send back with feedback: " if may_revise else ": "
    while True:
        typed = _past_edits(asked, edits, read, menu).lower()
        if typed in _PLAIN:
            return _with_edits(_PLAIN[typed], edits)
        if typed == "f" and may_revise:
            return "revise", read("Feedback for the planner: ")


def _with_edits(decision: DecisionKind, edits: Edits) -> tuple[DecisionKind, Any]:
    return ("edit", dict(edits)) if decision == "approve" and edits else (decision, None)


def _past_edits(asked: InputRequest, edits: Edits, read: Read, prompt: str) -> str:
    """The first thing typed that is no strike or edit of a preview's rows."""
    while not (typed := read(prompt)) or (asked.writes and _ON_ROWS.fullmatch(typed)):
        if not (asked.writes and (command := _ON_ROWS.fullmatch(typed))):
            continue
        rows = command["rows"] or read("Which? Give their numbers, as in 2, 5-7: ")
        if not (numbers := _numbers(rows, len(asked.writes))):
            _say(f"Give numbers from 1 to {len(asked.writes)}, as in 2, 5-7.\n")
            continue
        for number in numbers:
            write = asked.writes[number - 1]
            if command["verb"].lower().startswith("s"):
                edits[write.step_id] = None
                continue
            _say(f"{number}: {write.tool}. An empty line keeps a value.\n")
            edits[write.step_id] = _new_arguments(write.args, read, edits.get(write.step_id))
            if edits[write.step_id] == write.args:  # which is also how a strike is taken back
                del edits[write.step_id]
        _show(asked, edits)
    return typed


def _numbers(text: str, most: int) -> list[int]:
    """Empty unless all are rows."""
    found: dict[int, None] = {}
    for part in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        span = re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", part)
        if not (span and 1 <= int(span[1]) <= int(span[2] or span[1]) <= most):
            return []
        found |= dict.fromkeys(range(int(span[1]), int(span[2] or span[1]) + 1))
    return list(found)


def _show(asked: InputRequest, edits: Edits) -> None:
    _forget_what_was_typed()
    details = [] if asked.kind == "question" else _details(asked, edits)
    _say("".join([f"\n{asked.question}\n", *(f"  {line}\n" for line in details)]))


def _details(asked: InputRequest, edits: Edits) -> list[str]:
    """All that would be approved. Nothing is cut, since the part left out could matter."""
    if asked.kind == "preview":
        return preview_lines(asked, edits)
    if not asked.plan:
        args = [f"{name} = {to_json(value)}" for name, value in (asked.args or {}).items()]
        return [*args, *notes_on(asked)]
    return list(outline(asked.plan.steps, whole=True))


def _new_arguments(args: dict[str, Any], read: Read, so_far: Any = None) -> dict[str, Any]:
    edited = dict(so_far or args)
    for name, value in args.items():
        if typed := read(f"{name} [{to_json(edited[name])}]: "):
            edited[name] = typed if isinstance(value, str) else json_or_text(typed)
    return edited


def _edited(plan: Plan) -> Any:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "plan.yaml"
        path.write_text(formatted(plan, "yaml") + "\n", encoding="utf-8")
        try:
            subprocess.run([*shlex.split(editor), path], stdout=sys.stderr, check=True)
        except (OSError, ValueError, subprocess.CalledProcessError) as error:
            raise RequestError(f"The editor failed: {error} Set EDITOR to another.") from None
        return read_yaml(read_text(path))


def _say(text: str) -> None:
    print(printable(text), end="", file=sys.stderr, flush=True)


def _line(prompt: str) -> str:
    _say(prompt)
    # Not input(): a thread left waiting on sys.stdin's lock would abort the process at exit.
    if not (line := os.read(sys.stdin.fileno(), 1 << 16)):
        raise EOFError
    return line.decode(errors="replace").strip()


def _forget_what_was_typed() -> None:
    """A key pressed before the question was shown must not approve it."""
    with suppress(ImportError):
        import termios

        if sys.stdin and sys.stdin.isatty():
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
