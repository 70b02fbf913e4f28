"""Tool names as servers accept them: up to 64 letters, digits, `_` and `-`."""

import re
from dataclasses import replace

from planfold_graphs.basics.values import digest
from planfold_graphs.llm.model import Message, ToolSpec

_MAX_LENGTH = 64


def wire_name(name: str) -> str:
    safe = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return safe if 0 < len(safe) <= _MAX_LENGTH else _distinct(safe, name)


def _distinct(safe: str, name: str) -> str:
    return f"{safe[: _MAX_LENGTH - 9]}_{digest(name)[:8]}"


class ToolNames:
    """The same tools always get the same names, so that earlier turns still read true."""

    def __init__(self, tools: list[ToolSpec]) -> None:
        self._own: dict[str, str] = {}
        # Names that are already fine go first and keep their spelling.
        for name in sorted({tool.name for tool in tools}, key=lambda n: (wire_name(n) != n, n)):
            safe = wire_name(name)
            self._own[_distinct(safe, name) if safe in self._own else safe] = name
        self._wire = {name: safe for safe, name in self._own.items()}

    def offer(self, tool: ToolSpec) -> ToolSpec:
        return replace(tool, name=self._wire[tool.name])

    def to_wire(self, message: Message) -> Message:
        names = [self._wire.get(call.name) or wire_name(call.name) for call in message.tool_calls]
        return _renamed(message, names)

    def from_wire(self, message: Message) -> Message:
        names = [self._own.get(call.name, call.name) for call in message.tool_calls]
        return _renamed(message, names)


def _renamed(message: Message, names: list[str]) -> Message:
    pairs = zip(message.tool_calls, names, strict=True)
    calls = [call.model_copy(update={"name": name}) for call, name in pairs]
    return message.model_copy(update={"tool_calls": calls})
