"""What a step's result has passed through on its way."""

from typing import Literal

from planfold_graphs.contract.run import StepResult
from planfold_graphs.plan.model import MODEL_KINDS
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.journal import Journal
from planfold_graphs.runtime.sameness import CLOCK

# A model step or the clock; a step that was repaired; text that outsiders wrote.
Source = Literal["wording", "repair", "untrusted"]


def sources_of_result(journal: Journal, path: str) -> set[Source]:
    if (ending := journal.find(keys.step_end(path))) is None:
        return set()
    found: set[Source] = set(ending.data.get("sources", ()))
    if (result := journal.run.steps[path]).kind in MODEL_KINDS or is_clock(result):
        found.add("wording")
    if journal.find(keys.repair(path)):
        found.add("repair")
    return found


def is_clock(result: StepResult) -> bool:
    """The built-in one, or a tool that is named like a clock and asks about nothing."""
    return result.tool == "now" or bool(CLOCK.search(result.tool or "") and not result.args)
