"""What a run that falls short says in the engine's own words, whatever a model made of it."""

from collections import Counter

from planfold_graphs.basics.values import sentences, shrink, to_text
from planfold_graphs.contract.run import StepResult
from planfold_graphs.plan.display import describe, describe_call
from planfold_graphs.prompts.evidence import final_steps
from planfold_graphs.runtime.ledger import Ledger
from planfold_graphs.runtime.writes import WriteRecord, told
from planfold_graphs.state import RunState

INCOMPLETE = "Incomplete: "
_MOST_LISTED = 20


def without_a_model(state: RunState) -> str:
    """What was found, as a plain list."""
    paths = final_steps(state.plan.steps, state.results)
    paths += [path for path in state.outputs() if path not in paths]
    kept = set(paths[:_MOST_LISTED])
    lines = [_found(path, result) for path, result in state.results.items() if path in kept]
    if len(paths) > _MOST_LISTED:
        lines.append(f"- and {len(paths) - _MOST_LISTED} more results, which the run holds")
    return "\n".join(["What was found:", *lines]) if lines else ""


def missing_work(state: RunState) -> str:
    assert state.stop is not None
    undone = [
        f"{step.id} ({step.description or result.tool or step.kind})"
        for step, result in state.planned()
        if not result.ended_well
    ]
    listed = f" Not done: {_some_of(undone)}." if undone else ""
    return f"{INCOMPLETE}{shrink(state.stop.error.message, 600).rstrip('.')}.{listed}"


def undone_and_why(state: RunState) -> list[str]:
    undone = [(step, result) for step, result in state.planned() if not result.ended_well]
    return [
        f"{s.id}, {s.description or describe(s)}: {r.error.message if r.error else r.reason}"
        for s, r in undone[:_MOST_LISTED]
    ]


def account_of_writes(ledger: Ledger, *, with_made: bool = False) -> str:
    """Counts the writes by outcome, and names each that was not made or is unknown."""
    records = ledger.records.values()
    outcomes = Counter(record.write.outcome for record in records)
    counts = ", ".join(f"{n} {outcome}" for outcome, n in outcomes.items())
    made = [told(r.write) for r in records if with_made and r.write.outcome == "made"]
    unmade = [_with_sequel(r) for r in records if r.write.outcome not in ("made", "withdrawn")]
    head = f"Writes, by the run's own record, which overrules any words above: {counts}"
    return sentences(head, *unmade, *made) if records else ""


def _with_sequel(record: WriteRecord) -> str:
    """Told only of the attempt that failed, a reader would make the write again."""
    if record.is_outstanding:
        return told(record.write)
    last = record.latest.write
    return f"{told(record.write)}, but {describe_call(last.tool, last.args)} was made in its place"


def _some_of(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def _found(path: str, result: StepResult) -> str:
    return f"- {result.tool or result.kind}: {to_text(shrink(result.output, 600))} [{path}]"
