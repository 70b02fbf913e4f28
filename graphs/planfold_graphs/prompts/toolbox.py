"""Tools as a model is told of them, within a bounded size however many there are."""

import asyncio
import logging
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.schemas import Schema, alternatives, resolve
from planfold_graphs.basics.values import preview, shrink
from planfold_graphs.tools.tool import Tool

_MOST_TOOLS = 40
_MOST_BYTES = 16_000
_RELEVANT_TOOLS = 20
_NAMES_BYTES = 5_000
_DESCRIPTION_BYTES = 1_000
_ENTRY_BYTES = 3_000
_log = logging.getLogger("planfold.tools")


@dataclass(frozen=True)
class Toolbox:
    offered: dict[str, Tool]
    listing: str
    has_unlisted: bool

    @property
    def has_changes(self) -> bool:
        return any(tool.effect != "read" for tool in self.offered.values())


async def toolbox(tools: Mapping[str, Tool], need: str) -> Toolbox:
    """The tools that `need` may call for in full, and the others by name."""
    offered = relevant(tools, need)
    lines = [*map(signature, offered.values()), *await briefings(offered.values())]
    if others := [name for name in _ranked(tools, need, offered) if name not in offered]:
        lines.append(f"Other tools, by name only: {', '.join(others)[:_NAMES_BYTES]}")
    return Toolbox(offered, "\n".join(lines), bool(others))


def relevant(tools: Mapping[str, Tool], need: str) -> dict[str, Tool]:
    """All of `tools` if they are few, else the best matches; in their own order, for caching."""
    if len(tools) <= _MOST_TOOLS and sum(len(signature(t)) for t in tools.values()) <= _MOST_BYTES:
        return dict(tools)
    chosen, size = set(), 0
    for name in _ranked(tools, need, {})[:_RELEVANT_TOOLS]:
        if (size := size + len(signature(tools[name]))) <= _MOST_BYTES:
            chosen.add(name)
    return {name: tool for name, tool in tools.items() if name in chosen}


async def briefings(tools: Iterable[Tool]) -> list[str]:
    async def one(tool: Tool) -> str:
        try:
            return await tool.briefing() if tool.briefing else ""
        except Exception:  # the tool's own call will report the cause
            _log.warning("%s could not describe its data", tool.name, exc_info=True)
            return ""

    return [text for text in await asyncio.gather(*(one(t) for t in tools if t.briefing)) if text]


def signature(tool: Tool) -> str:
    root = tool.parameters
    line = f"{tool.name}({_fields(resolve(root, root), root, 3)})"
    returns = tool.seen_returns or tool.returns
    if returns and (shape := _shape(returns, returns, 5, True)) != "any":
        line += f" -> {shrink(shape, 800)}"
    about = shrink(" ".join(tool.description.split()), _DESCRIPTION_BYTES)
    writes = " Changes things." if tool.effect == "write" else ""
    return f"- {shrink(line, _ENTRY_BYTES)} {about}{writes}".rstrip()


def _fields(schema: Schema, root: Schema, depth: int, is_result: bool = False) -> str:
    parts = []
    for name, field in schema.get("properties", {}).items():
        shape = _shape(field, root, depth, is_result)
        about = shrink(" ".join(str(resolve(field, root).get("description", "")).split()), 300)
        if is_result:
            parts.append(f"{name}: {shape}" if shape[0] in "[{" else name)
        else:
            mark = "" if name in schema.get("required", ()) else "?"
            # Strict mode makes a model write every argument, and it would have to guess this one.
            if (default := resolve(field, root).get("default")) is not None:
                shape += f" = {preview(default, 60)}"
            parts.append(f"{name}{mark}: {shape}" + (f" /* {about} */" if about else ""))
    return ", ".join(parts)


def _shape(schema: Any, root: Schema, depth: int, is_result: bool) -> str:
    def one(part: Schema) -> str:
        if values := ([part["const"]] if "const" in part else part.get("enum")):
            return "|".join(preview(value, 60) for value in values[:30])
        if depth and part.get("properties"):
            return f"{{{_fields(part, root, depth - 1, is_result)}}}"
        if depth and is_result and isinstance(values := part.get("additionalProperties"), dict):
            return f"{{*: {_shape(values, root, depth - 1, is_result)}}}"
        if depth and part.get("type") == "array":
            return f"[{_shape(part.get('items'), root, depth - 1, is_result)}]"
        return str(part.get("format") or part.get("type") or "any")

    return "|".join(dict.fromkeys(map(one, alternatives(schema, root))))


def _ranked(tools: Mapping[str, Tool], need: str, offered: Mapping[str, Tool]) -> list[str]:
    """Names, best first, by the rare words that a tool shares with `need`."""
    if len(offered) == len(tools):
        return list(tools)
    wanted = _words(need)
    names = {name: _words(name) & wanted for name in tools}
    texts = {
        name: _words(f"{name} {tool.description} {' '.join(tool.parameters.get('properties', ()))}")
        & wanted
        for name, tool in tools.items()
    }
    spread = Counter(word for words in texts.values() for word in words)

    def score(name: str) -> tuple[bool, float]:
        shared = [*texts[name], *names[name]]
        is_named = bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", need))
        return is_named, sum(math.log(1 + len(tools) / spread[word]) for word in shared)

    return sorted(tools, key=score, reverse=True)


def _words(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()
    return {re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", w) for w in re.findall(r"[^\W_]+", spaced)}
