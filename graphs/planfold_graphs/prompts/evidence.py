"""Results as a model reads them: one line a step, within a size bound."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.values import preview, to_json
from planfold_graphs.contract.run import StepResult, is_top_level
from planfold_graphs.plan.display import describe, describe_call
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.references import needs

BRIEF = 24_000
FULL = 96_000
# Below this, saving tokens is not worth the risk of cutting what the answer needs.
_SHOW_ALL = 6_000
_PASSED_ON_WHOLE = 1_200
_PASSED_ON = 500
_LEAST = 160
GROUPS = ("sequence", "parallel", "condition")


@dataclass(frozen=True)
class Evidence:
    text: str
    is_cut: bool = False


def evidence(
    steps: list[Step],
    results: Mapping[str, StepResult],
    *,
    size: int = BRIEF,
    focus: Collection[str] = (),
) -> Evidence:
    """What ran and what failed. At `BRIEF`, results that only fed other steps are kept short."""
    planned = {step.id: step for step in walk(steps, into_loops=False)}
    shown = {
        path: result
        for path, result in results.items()
        if result.status in ("completed", "failed", "cancelled") and result.kind not in GROUPS
    }
    finals = {*final_steps(steps, results), *focus}
    paths = _within(shown, finals, most=size // (2 * _LEAST))
    outputs = {path: shown[path].output for path in paths if shown[path].status == "completed"}
    sizes = {path: len(to_json(output).encode()) for path, output in outputs.items()}
    wanted = dict(sizes)
    if size <= BRIEF and sum(sizes.values()) > _SHOW_ALL:
        wanted |= {
            p: _PASSED_ON for p, n in sizes.items() if p not in finals and n > _PASSED_ON_WHOLE
        }
    room = _shares(wanted, size)
    lines = []
    for path in paths:
        result = shown[path]
        if path in outputs:
            outcome = f"= {preview(result.output, room[path])}"
        else:
            why = result.error.message if result.error else result.reason
            outcome = f"{result.status.upper()}: {preview(why, 600)}"
        lines.append(f"[{path}] {_label(result, planned.get(path))} {outcome}")
    if left_out := len(shown) - len(paths):
        lines.append(f"({left_out} more steps are not shown)")
    is_cut = left_out > 0 or any(room[path] < sizes[path] for path in sizes)
    return Evidence(fenced("\n".join(lines)), is_cut)


def final_steps(steps: list[Step], results: Mapping[str, StepResult]) -> list[str]:
    """The steps whose results no completed step has used."""
    planned = [step for step in walk(steps, into_loops=False) if step.id in results]
    done = [step for step in planned if results[step.id].status == "completed"]
    used = {name for step in walk(done) for name in needs(step)}
    return [step.id for step in done if step.id not in used and step.kind not in GROUPS]


def listed_values(values: Mapping[str, Any], size: int = BRIEF) -> str:
    """Named values, in the form in which a plan refers to them."""
    names = list(values)[-(size // _LEAST) :]
    room = _shares({name: len(to_json(values[name]).encode()) for name in names}, size)
    return fenced("\n".join(f"${{{n}}} = {preview(values[n], room[n])}" for n in names))


def listed_steps(steps: Iterable[Step], size: int = 8_000) -> str:
    dumps = [step.model_dump(exclude={"kind"} if step.kind == "tool" else None) for step in steps]
    return preview(dumps, size) if dumps else ""


def fenced(text: str) -> str:
    """`text` made unable to close the tag that marks it as data."""
    return text.replace("</results", "<\\/results")


def _label(result: StepResult, step: Step | None) -> str:
    if result.tool and isinstance(result.args, dict):
        return describe_call(result.tool, dict(list(result.args.items())[:12]), 300)
    return describe(step) if step else result.kind


def _within(shown: Mapping[str, StepResult], finals: Collection[str], most: int) -> list[str]:
    """At most `most` paths, in order. What is inside loops and subtasks is the first to go."""

    def rank(path: str) -> tuple[bool, bool, bool]:
        return path not in finals, not is_top_level(path), shown[path].status == "completed"

    kept = set(sorted(shown, key=rank)[:most])
    return [path for path in shown if path in kept]


def _shares(wanted: Mapping[str, int], total: int) -> dict[str, int]:
    """Small values get all they want, and the large ones share the rest equally."""
    shares = {}
    for done, name in enumerate(sorted(wanted, key=wanted.__getitem__)):
        shares[name] = min(wanted[name], max(total // (len(wanted) - done), _LEAST))
        total -= shares[name]
    return shares
