"""Asks the person at the terminal for a decision."""

import os
import shlex
import subprocess
import sys
import tempfile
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

_CHOICES: dict[str, dict[str, tuple[DecisionKind, str]]] = {
    "plan": {
        "y": ("approve", "approve"),
        "n": ("reject", "reject"),
        "e": ("edit", "edit"),
        "f": ("revise", "send back with feedback"),
    },
    "tool": {"y": ("approve", "approve"), "n": ("reject", "reject"), "e": ("edit", "edit")},
    "unknown_outcome": {
        "r": ("approve", "run it again"),
        "d": ("answer", "it was done"),
        "n": ("reject", "fail the step"),
    },
}


def ask(asked: InputRequest) -> tuple[DecisionKind, Any]:
    """Raises `EOFError` if the person leaves, and `RequestError` if an edit cannot be read."""
    _forget_what_was_typed()
    _say(f"\n{asked.question}\n")
    if asked.kind == "question":
        answer = _line("Your answer (empty to decline)")
        return ("answer", answer) if answer else ("reject", None)
    _say("".join(f"  {line}\n" for line in _details(asked)))
    choices = _CHOICES[asked.kind]
    menu = ", ".join(f"[{key}] {label}" for key, (_, label) in choices.items())
    typed = {"yes": "y", "no": "n", **{key: key for key in choices}}
    while (key := typed.get(_line(menu).lower())) not in choices:
        pass
    match decision := choices[key][0]:
        case "edit":
            return decision, _edited(asked.plan) if asked.plan else _new_arguments(asked.args)
        case "revise":
            return decision, _line("Feedback for the planner")
        case "answer":
            return decision, json_or_text(_line("Its result"))
    return decision, None


def _details(asked: InputRequest) -> list[str]:
    """All that would be approved. Nothing is cut, since the part left out could matter."""
    if not asked.plan:
        args = [f"{name} = {to_json(value)}" for name, value in (asked.args or {}).items()]
        return [*args, *earlier_writes(asked)]
    return list(outline(asked.plan.steps, whole=True))


def _new_arguments(args: dict[str, Any]) -> dict[str, Any]:
    edited = dict(args)
    for name, value in args.items():
        if typed := _line(f"{name} [{to_json(value)}]"):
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
    _say(f"{prompt}: ")
    # Not input(): a thread left waiting on sys.stdin's lock would abort the process at exit.
    if not (line := os.read(sys.stdin.fileno(), 1 << 16)):
        raise EOFError
    return line.decode(errors="replace").strip()


def _forget_what_was_typed() -> None:
    """A key pressed before the question was shown must not approve it."""
    with suppress(ImportError):
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)
