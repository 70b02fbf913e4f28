"""The shapes of one owner's tool results, learned from run to run for the planner."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.basics.values import digest, to_json
from planfold_graphs.contract import events
from planfold_graphs.plan.paths import parsed_if_json
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.history import TURNS_AT_A_TIME, History
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.tools.shapes import has_fields, merged_all, shape_of
from planfold_graphs.tools.tool import Tool

_KEY = "results"
_RESULTS_A_TOOL = 20


async def with_seen_shapes(
    config: EngineConfig, owner: str | None, history: History
) -> EngineConfig:
    """A thread keeps its shapes until its turns age, since a change would void all its cache."""
    last = history.turns[-1].words if len(history.turns) % TURNS_AT_A_TIME else None
    if last and last.shapes:
        known = _current(json.loads(last.shapes), config)
    else:
        known = await _known(config, owner)
    tools = filter(_has_own_fields, (config.tools[name] for name in known))
    seen = {tool.name: replace(tool, seen_returns=known[tool.name]["shape"]) for tool in tools}
    return replace(config, tools={**config.tools, **seen})


def shapes_in_use(config: EngineConfig) -> str:
    seen = (tool for tool in config.tools.values() if tool.seen_returns)
    return to_json({t.name: {"tool": _version(t), "shape": t.seen_returns} for t in seen})


async def learn_shapes(config: EngineConfig, owner: str | None, journal: Journal) -> None:
    """Two runs that end together may lose what one of them saw, which a later run sees again."""
    found: dict[str, list[Schema]] = defaultdict(list)
    for name, result in _results(journal):
        if name in config.tools and len(found[name]) < _RESULTS_A_TOOL:
            found[name].append(shape_of(parsed_if_json(result)))
    found = {
        n: found[n] for n in found if _may_learn(config.tools[n]) and any(map(has_fields, found[n]))
    }
    if config.store is None or not found:
        return
    known = await _known(config, owner)
    learned = dict(known)
    for name, shapes in found.items():
        earlier = known[name]["shape"] if name in known else {}
        learned[name] = {
            "tool": _version(config.tools[name]),
            "shape": merged_all([earlier, *shapes]),
        }
    if learned != known:
        await config.store.aput(_place(owner), _KEY, learned, index=False)


async def _known(config: EngineConfig, owner: str | None) -> dict[str, Any]:
    item = await config.store.aget(_place(owner), _KEY) if config.store else None
    return _current(item.value if item else {}, config)


def _current(stored: dict[str, Any], config: EngineConfig) -> dict[str, Any]:
    """What was learned of a tool is dropped when its description or parameters change."""
    tools = config.tools
    return {n: one for n, one in stored.items() if n in tools and one["tool"] == _version(tools[n])}


def _results(journal: Journal) -> Iterator[tuple[str, Any]]:
    for entry in journal.entries:
        match entry.event:
            case events.ToolReturned(tool=name, error=None):
                yield name, entry.whole
            case events.StepCompleted(step_id=path) if name := journal.run.steps[path].tool or "":
                yield name, entry.whole


def _may_learn(tool: Tool) -> bool:
    # What code returns is up to the code.
    return not (tool.code_argument or has_fields(tool.returns))


def _has_own_fields(tool: Tool) -> bool:
    """Outsiders may choose the names, which would reach a planner that has read nothing yet."""
    return not tool.untrusted


def _version(tool: Tool) -> str:
    return digest(tool.description, tool.parameters, tool.returns)


def _place(owner: str | None) -> tuple[str, ...]:
    return "planfold", "shapes", digest(owner)
