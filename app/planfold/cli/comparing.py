"""What differs between two runs, as a unified diff."""

from difflib import unified_diff

from planfold.cli.lines import answer_of
from planfold.cli.terminal import one_line
from planfold.endings import step_state
from planfold_graphs.basics.values import digest, preview, to_json
from planfold_graphs.contract.run import Run

_SHOWN = 300


def differences(first: Run, second: Run) -> list[str]:
    return [*unified_diff(_facts(first), _facts(second), first.id, second.id, lineterm="", n=2)]


def _facts(run: Run) -> list[str]:
    """All but the ids and times, which always differ."""
    facts = [f"goal: {run.goal}", f"strategy: {run.strategy}"]
    # By path, since parallel steps come in any order.
    for path, step in sorted(run.steps.items()):
        state = step_state(step)
        facts.append(f"{path}: {step.tool or step.kind}, {state}, attempts {step.attempts}")
        error = step.error and step.error.message
        for name, value in (("args", step.args), ("output", step.output), ("error", error)):
            if value is not None:
                facts.append(f"{path} {name}: {_shown(value)}")
    for write in sorted(run.writes, key=lambda write: write.step_id):
        facts.append(f"{write.step_id} write: {write.tool} {_shown(write.args)}, {write.outcome}")
    facts.append(f"ending: {run.status}, {run.stop_reason}, replans {run.replan_count}")
    facts += [f"answer: {line}" for line in "".join(answer_of(run)).splitlines()]
    facts += [f"{name}: {value}" for name, value in run.usage]
    return [one_line(fact, 10 * _SHOWN) for fact in facts]


def _shown(value: object) -> str:
    """A value that is cut carries a digest, so that a difference in the middle still shows."""
    text = preview(value, _SHOWN)
    return text if text == to_json(value) else f"{text} #{digest(value)[:8]}"
