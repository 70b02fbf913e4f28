"""Which steps to run again, to see whether the held writes still come out the same.

A read that one of the run's writes has used is left alone, since that write may have changed it.
So is the list or the test around a step that cannot be done twice.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from planfold_graphs.contract import events
from planfold_graphs.contract.run import in_any_iteration, outermost, prefix_of
from planfold_graphs.plan.model import MODEL_KINDS, Step, walk
from planfold_graphs.plan.references import names_in, needs
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.sources import is_clock


def steps_to_run_again(context: RunContext, held: Iterable[str]) -> list[str]:
    graph, results = _DataFlow(context), context.journal.run.steps
    once = [path for path in results if graph.is_done_once(path)]
    wrote = [path for path in once if graph.has_acted(path)]
    repaired = [path for path in results if context.journal.find(keys.step_failure(path))]
    holders = (holder for path in (*once, *repaired) for holder in graph.around(path))
    kept = {*once, *graph.behind([*wrote, *holders])}
    again = graph.behind(held, stop_at=kept) - {*held}
    if not any(map(graph.is_read, again)):
        return []
    # A loop or a condition that is under way starts over if what it stands on does.
    for path, result in results.items():
        if graph.inside[path] and not result.is_settled and not again.isdisjoint(graph.uses(path)):
            again.update([path, *graph.inside[path]] if path not in kept else ())
    again |= graph.skipped_for(again) - {*once}
    return [path for path in (*results, *context.history.steps) if path in again]


class _DataFlow:
    """Between the paths of a run's steps."""

    def __init__(self, context: RunContext) -> None:
        self._journal, self._earlier = context.journal, context.history.steps
        self._results = context.journal.run.steps
        # By path without its indexes: each way in which it was written, and what holds it.
        self._written: dict[str, list[Step]] = defaultdict(list)
        self._holder: dict[str, str] = {}
        for entry in context.journal.entries:
            match entry.event:
                case events.PlanCreated(plan=plan) | events.PlanRevised(plan=plan):
                    self._add(plan.steps, "", None)
                case events.StepPlanned(step_id=path, steps=steps):
                    self._add(steps, f"{in_any_iteration(path)}.", None)
                case events.StepRepaired(step_id=path, steps=steps):
                    failed = in_any_iteration(path)
                    self._add(steps, prefix_of(failed), self._holder.get(failed))
        self.inside: dict[str, list[str]] = defaultdict(list)
        for path in self._results:
            for holder in self.around(path):
                self.inside[holder].append(path)

    def _add(self, steps: list[Step], prefix: str, holder: str | None) -> None:
        for step in steps:
            if step not in self._written[path := prefix + step.id]:
                self._written[path].append(step)
            if holder:
                self._holder[path] = holder
            is_loop = step.kind == "loop"
            self._add(
                step.children, f"{path}[]." if is_loop else prefix, None if is_loop else step.id
            )

    def around(self, path: str) -> Iterator[str]:
        """The loops, conditions and groups that hold a step, from the nearest."""
        while True:
            if holder := self._holder.get(in_any_iteration(path)):
                path = prefix_of(path) + holder
            elif prefix_of(path).endswith("]."):
                path = path.rpartition("[")[0]
            else:
                return
            yield path

    def uses(self, path: str) -> Iterator[str]:
        for step in self._written.get(in_any_iteration(path), ()):
            names = names_in([getattr(step, name) for name in step.templates])
            names.update(step.depends_on if "deps" in names or step.kind in MODEL_KINDS else ())
            yield from filter(None, (self._find(name, prefix_of(path)) for name in names))

    def behind(self, paths: Iterable[str], stop_at: Iterable[str] = ()) -> set[str]:
        """These steps, and all that their values or their running stand on."""
        found, stops, waiting = set[str](), set(stop_at), list(paths)
        while waiting:
            if (path := waiting.pop()) not in found and path not in stops:
                found.add(path)
                waiting += [*self.uses(path), *self.around(path)]
                waiting += self.inside[path] if self._has_ended(path) else ()
        return found

    def skipped_for(self, paths: Iterable[str]) -> set[str]:
        """The plan's steps that were skipped for how these ended, and the ended ones around."""
        results, planned = self._results, {s.id for s in walk(self._journal.plan_as_written.steps)}
        dependants = defaultdict(list)
        for path, result in results.items():
            if result.cause in ("not_taken", "dependency") and outermost(path) in planned:
                for step in self._written.get(in_any_iteration(path), ()):
                    for name in needs(step):
                        dependants[self._find(name, prefix_of(path))].append(path)
        found = set[str]()
        waiting = [p for p in paths if p in results and results[p].status in ("skipped", "failed")]
        while waiting:
            for path in dependants.pop(waiting.pop(), ()):
                ended = [*self.inside[path], *filter(self._has_ended, self.around(path))]
                found.update([path, *ended])
                waiting += [p for p in (path, *ended) if results[p].status != "completed"]
        return found

    def is_read(self, path: str) -> bool:
        if path not in self._results:
            return path in self._earlier and self._earlier[path].args is not None
        ending = self._journal.find(keys.step_end(path))
        return ending is not None and ending.data.get("effect") == "read"

    def has_acted(self, path: str) -> bool:
        ending, ledger = self._journal.find(keys.step_end(path)), self._journal.ledger
        records = ledger.by_step.get(path, ())
        was_put = any(r.attempts or r.request_id or r.is_confirmed for r in records)
        has_returned = ending and ending.data.get("effect") == "write" and ending.data["returned"]
        return bool(was_put or has_returned)

    def is_done_once(self, path: str) -> bool:
        result, start = self._results[path], self._journal.find(keys.call_attempt(path, 1))
        is_undeclared = start is not None and start.data.get("effect") == "undeclared"
        is_fixed = result.kind in ("agent", "subtask", "ask") or is_clock(result)
        return self.has_acted(path) or is_undeclared or (is_fixed and result.attempts > 0)

    def _has_ended(self, path: str) -> bool:
        return path in self._results and self._results[path].is_settled

    def _find(self, name: str, prefix: str) -> str | None:
        while prefix and prefix + name not in self._results:
            prefix = prefix_of(prefix[:-1])
        return prefix + name if prefix + name in self._results or self.is_read(name) else None
