"""Results as a model reads them: one line a step, within a size bound."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from planfold_graphs.basics.values import preview, shrink, to_json
from planfold_graphs.contract.run import StepResult, is_top_level, outermost
from planfold_graphs.plan.display import describe, describe_call
from planfold_graphs.plan.model import Step, walk
from planfold_graphs.plan.paths import parsed_if_json
from planfold_graphs.plan.references import map_texts, names_in, needs

BRIEF = 24_000
FULL = 96_000
# Below this, saving tokens is not worth the risk of cutting what the answer needs.
_SHOW_ALL = 6_000
_PASSED_ON_WHOLE = 1_200
_PASSED_ON = 300
_SHORT_ARGUMENT = 100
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
    """What ran, failed or was skipped. At `BRIEF`, long texts that only fed others are cut."""
    planned = {step.id: step for step in walk(steps)}
    finals, most = {*final_steps(steps, results), *focus}, size // (2 * _LEAST)
    shown = _each_once({path: r for path, r in results.items() if _is_news(r)}, most)
    paths = _within(shown, finals, most)
    whole = {
        path: parsed_if_json(shown[path].output)
        for path in paths
        if shown[path].status == "completed"
    }
    outputs = dict(whole)
    if size <= BRIEF and len(to_json(whole)) > _SHOW_ALL:
        outputs |= {p: map_texts(whole[p], _passed_on) for p in whole if outermost(p) not in finals}
    sizes = {path: len(to_json(output).encode()) for path, output in outputs.items()}
    room, lines = _shares(sizes, size), []
    for path in paths:
        result = shown[path]
        if path in outputs:
            outcome = f"= {preview(outputs[path], room[path])}"
        else:
            why = result.error.message if result.error else result.reason
            outcome = f"{result.status.upper()}: {preview(why, 600)}"
        lines.append(f"[{path}] {_label(result, planned.get(path.rpartition('.')[2]))} {outcome}")
    if left_out := len(shown) - len(paths):
        lines.append(f"({left_out} more steps are not shown)")
    lines += _notes(results, size // 8)
    is_cut = left_out > 0 or outputs != whole or any(room[path] < sizes[path] for path in sizes)
    return Evidence(fenced("\n".join(lines)), is_cut)


def _notes(results: Mapping[str, StepResult], size: int) -> list[str]:
    """Each note once, also those of steps whose results are not shown."""
    first: dict[str, str] = {}
    for path, result in results.items():
        for note in result.notes or ():
            first.setdefault(note, path)
    lines: list[str] = []
    for note, path in first.items():
        if size < 0:
            return [*lines, f"({len(first) - len(lines)} more notes are not shown)"]
        lines.append(f"[{path}] NOTE: {note}")
        size -= len(lines[-1])
    return lines


def _is_news(result: StepResult) -> bool:
    has_ended = result.status in ("completed", "failed", "cancelled") or result.cause == "not_taken"
    return has_ended and result.kind not in GROUPS


def _each_once(shown: dict[str, StepResult], most: int) -> dict[str, StepResult]:
    """A loop repeats the results of its iterations, which stand for it unless they are many."""
    loops = {p for p, result in shown.items() if result.kind == "loop" and result.output}
    if len(shown) - len(loops) <= most:
        return {path: result for path, result in shown.items() if path not in loops}
    return {
        p: result
        for p, result in shown.items()
        if (p in loops and is_top_level(p)) or outermost(p) not in loops
    }


def _passed_on(text: str) -> Any:
    return shrink(text, _PASSED_ON) if len(text) > _PASSED_ON_WHOLE else text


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


def dumped_steps(steps: Iterable[Step]) -> list[dict[str, Any]]:
    return [step.model_dump(exclude={"kind"} if step.kind == "tool" else None) for step in steps]


def listed_steps(steps: Iterable[Step], size: int = 8_000) -> str:
    return preview(dumps, size) if (dumps := dumped_steps(steps)) else ""


def fenced(text: str) -> str:
    """`text` made unable to close the tag that marks it as data."""
    return text.replace("</results", "<\\/results")


def _label(result: StepResult, step: Step | None) -> str:
    if result.tool and isinstance(result.args, dict):
        args, written = dict(list(result.args.items())[:12]), getattr(step, "args", {})
        # A large value that came from another step is shown there.
        for name in args.keys() & written.keys():
            if len(to_json(args[name])) > _SHORT_ARGUMENT and names_in(written[name]):
                args[name] = written[name]
        return describe_call(result.tool, args, 300)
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
