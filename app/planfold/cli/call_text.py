"""A run's model calls as text to read."""

from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from planfold.cli.plan_text import counted
from planfold.cli.terminal import printable
from planfold_graphs.basics.values import to_json
from planfold_graphs.contract.reports import ModelCall


def calls_as_text(calls: Sequence[ModelCall], *, whole: bool) -> str:
    """Unless `whole`, the messages that a call begins with as an earlier one did are left out."""
    # A tree of the messages so far. Each has the number of its first call, and what followed it.
    tree: dict[str, tuple[int, Any]] = {}
    parts = []
    for number, call in enumerate(calls, 1):
        branch, shared, source = tree, 0, number
        texts = [*map(_message, call.messages or ())]
        for text in texts:
            first, branch = branch.setdefault(text, (number, {}))
            if first < number and not whole:
                shared, source = shared + 1, first
        same = [f"({counted(shared, 'message')}, as in call {source})"] if shared else []
        parts.append("\n".join([_heading(number, call), *same, *texts[shared:], *_outcome(call)]))
    return printable("\n\n".join(parts))


def _heading(number: int, call: ModelCall) -> str:
    facts = [" of ".join(filter(None, [call.purpose, call.step_id])), call.model]
    if call.input_tokens is not None:
        facts.append(f"{call.input_tokens:,} tokens in and {call.output_tokens or 0:,} out")
    if call.seconds is not None:
        facts.append(f"{call.seconds:.1f} s")
    lines = [f"Call {number}: {', '.join(facts)}"]
    if call.tools:
        lines.append(f"(offered {', '.join(tool['name'] for tool in call.tools)})")
    if call.messages is None:
        lines.append("(what it was sent is not stored)")
    return "\n".join(lines)


def _outcome(call: ModelCall) -> Iterator[str]:
    if call.reply:
        is_plain = call.finish in (None, "stop")
        yield _message({**call.reply, "role": "reply" if is_plain else f"reply ({call.finish})"})
    if call.error:
        yield _message({"role": "error", "content": call.error.message})
    elif not call.reply:
        yield "(no reply)"


def _message(message: dict[str, Any]) -> str:
    """Indented, so that no text in it can pass for a heading."""
    calls = [f"{c['name']}({to_json(c.get('args', {}))})" for c in message.get("tool_calls", ())]
    text = "\n".join(filter(None, [message.get("content"), *calls]))
    return f"{message['role']}:\n{indent(text, '    ')}"
