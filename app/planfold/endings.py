"""How a run or a step is said to stand. One that declined, or needs input, goes by that name."""

from planfold_graphs.contract.fields import HANDED_BACK
from planfold_graphs.contract.run import RunSummary, StepResult
from planfold_graphs.errors import Error


def is_failure(error: Error | None) -> bool:
    return error is not None and error.code not in HANDED_BACK


def run_state(run: RunSummary) -> str:
    return str(run.stop_reason) if run.stop_reason in HANDED_BACK else run.status


def step_state(step: StepResult) -> str:
    return step.error.code if step.error and step.error.code in HANDED_BACK else step.status
