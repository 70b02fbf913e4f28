"""Asks the person at the terminal for a decision."""

import os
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
from planfold.cli.terminal import printable
from planfold.cli.write_table import earlier_writes
from planfold.formats.plan_files import read_yaml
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


def ask(asked: InputRequest, read: Read | None = None) -> tuple[DecisionKind, Any]:
    """Raises `EOFError` if the person leaves, and `RequestError` if an edit cannot be read."""
    read = read or _line
    _show(asked)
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


def ask_in_words(asked: InputRequest, read: Read) -> tuple[DecisionKind, Any]:
    """As `ask`, but only a bare yes or no decides, and anything else is feedback."""
    if "revise" not in asked.decisions:
        return ask(asked, read)
    _show(asked)
    while not (words := read("yes, no, or what to change> ")):
        pass
    decision = _PLAIN.get(words.lower().rstrip(".!"))
    return (decision, None) if decision else ("revise", words)


def _show(asked: InputRequest) -> None:
    _forget_what_was_typed()
    details = [] if asked.kind == "question" else _details(asked)
    _say("".join([f"\n{asked.question}\n", *(f"  {line}\n" for line in details)]))


def _details(asked: InputRequest) -> list[str]:
    """All that would be approved. Nothing is cut, since the part left out could matter."""
    if not asked.plan:
        args = [f"{name} = {to_json(value)}" for name, value in (asked.args or {}).items()]
        return [*args, *earlier_writes(asked)]
    return list(outline(asked.plan.steps, whole=True))


def _new_arguments(args: dict[str, Any], read: Read) -> dict[str, Any]:
    edited = dict(args)
    for name, value in args.items():
        if typed := read(f"{name} [{to_json(value)}]: "):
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
