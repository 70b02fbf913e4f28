"""Tools as a model is told of them: a bounded number in full, and the rest in brief."""

import asyncio
import logging
import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

from planfold_graphs.basics.redaction import masked
from planfold_graphs.basics.values import shrink
from planfold_graphs.prompts.signatures import DESCRIPTION_BYTES, signatures
from planfold_graphs.tools.tool import Tool

_MOST_TOOLS = 40
_MOST_BYTES = 16_000
_RELEVANT_TOOLS = 20
# A long docstring counts as this much, so that it does not crowd other tools out.
_COUNTED_DESCRIPTION = 1_000
_GLIMPSES_BYTES = 48_000
_GLIMPSE_BYTES = 240
# Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean, where no space sets a word apart.
_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af]+")
_log = logging.getLogger("planfold.tools")


@dataclass(frozen=True)
class Toolbox:
    offered: dict[str, Tool]
    listing: str
    has_unlisted: bool

    @property
    def has_changes(self) -> bool:
        return any(tool.effect != "read" for tool in self.offered.values())

    @property
    def list_paths(self) -> list[str]:
        """Where these tools' results hold lists, for examples, whose form a small model copies."""
        types = ((tool.returns or {}).get("type") for tool in self.offered.values())
        return sorted({"s1" if kind == "array" else "s1.rows" for kind in types})


async def toolbox(tools: Mapping[str, Tool], need: str) -> Toolbox:
    """The tools that `need` may call for in full, and the others by name."""
    offered = relevant(tools, need)
    lines = [*signatures(offered.values()), *await briefings(offered.values())]
    others = [name for name in tools if name not in offered]
    room = min(_GLIMPSE_BYTES, _GLIMPSES_BYTES // max(len(others), 1))
    if others and room >= _GLIMPSE_BYTES // 2 and _is_foreign(need, tools.values()):
        # Shared words cannot find the tool, but the model can.
        lines += [_glimpse(tools[name], room) for name in others]
    elif others:
        lines.append(f"Other tools, by name only: {', '.join(others)}")
    return Toolbox(offered, "\n".join(lines), bool(others))


def relevant(tools: Mapping[str, Tool], need: str) -> dict[str, Tool]:
    """All of `tools` if they are few, else the best matches; in their own order, for caching."""
    if len(tools) <= _MOST_TOOLS and sum(map(_weight, tools.values())) <= _MOST_BYTES:
        return dict(tools)
    chosen, size = set(), 0
    for name in _ranked(tools, need)[:_RELEVANT_TOOLS]:
        if (size := size + _weight(tools[name])) <= _MOST_BYTES:
            chosen.add(name)
    return {name: tool for name, tool in tools.items() if name in chosen}


async def briefings(tools: Collection[Tool]) -> list[str]:
    """Guides come first: they never change, so they stay in a provider's cache."""

    async def one(tool: Tool) -> str:
        try:
            return str(masked(await tool.briefing())) if tool.briefing else ""
        except Exception:  # the tool's own call will report the cause
            _log.warning("%s could not describe its data", tool.name, exc_info=True)
            return ""

    facts = await asyncio.gather(*(one(tool) for tool in tools if tool.briefing))
    return [*_guides(tools), *filter(None, facts)]


def _guides(tools: Iterable[Tool]) -> list[str]:
    names = defaultdict(list)
    for tool in tools:
        names[tool.guide].append(tool.name)
    return [
        f"How to use {', '.join(names[guide])}: {shrink(guide, DESCRIPTION_BYTES)}"
        for guide in filter(None, names)
    ]


def _weight(tool: Tool) -> int:
    [line] = signatures([replace(tool, description=tool.description[:_COUNTED_DESCRIPTION])])
    return len(line)


def _glimpse(tool: Tool, room: int) -> str:
    line = f"- {tool.name}({', '.join(tool.parameters.get('properties', ()))}) "
    return line + " ".join(tool.description.split())[: max(0, room - len(line))]


def _ranked(tools: Mapping[str, Tool], need: str) -> list[str]:
    """Names, best first, by the rare words that a tool shares with `need`."""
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
        is_named = bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", need, re.ASCII))
        return is_named, sum(math.log(1 + len(tools) / spread[word]) for word in shared)

    return sorted(tools, key=score, reverse=True)


def _words(text: str) -> set[str]:
    pairs = {
        run[at : at + 2] for run in _UNSPACED.findall(text) for at in range(max(1, len(run) - 1))
    }
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _UNSPACED.sub(" ", text)).lower()
    words = re.findall(r"[^\W_]+", spaced)
    return pairs | {re.sub(r"(?<=\w{3})(ing|ed|es|e|s)$", "", word) for word in words}


def _is_foreign(need: str, tools: Iterable[Tool]) -> bool:
    """Whether `need` has words in a script that no tool is described in."""

    def scripts(text: str) -> set[str]:
        initials = {word[0] for word in _words(text) if len(word) > 1 and word.isalpha()}
        return {unicodedata.name(letter, "").partition(" ")[0] for letter in initials}

    return bool(scripts(need) - scripts(" ".join(f"{t.name} {t.description}" for t in tools)))
