"""Shows an evaluation's progress, and stops it in good order at Ctrl-C."""

import asyncio
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from planfold.cli.terminal import one_line
from planfold.config.settings import Settings
from planfold.evals.evaluation import evaluate
from planfold.evals.outcomes import Results, TrialResult
from planfold.evals.trials import Trial
from planfold.signals import on_stop_signal

# Without a terminal there is a line for each run, up to about this many.
_MOST_LINES = 100


def run_with_progress(
    trials: Sequence[Trial], settings: Settings, results: Results, concurrency: int
) -> None:
    """Run those of `trials` that `results` lacks."""
    saved = [outcome for trial in trials if (outcome := results.finished(trial.key))]
    left = [trial for trial in trials if not results.finished(trial.key)]
    done, right = len(saved), sum(outcome.right for outcome in saved)
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    if saved:
        console.print(f"{done} of {len(trials)} runs are saved. --fresh makes them again.")
    if not left:
        return
    columns = (BarColumn(), MofNCompleteColumn(), "{task.description}", TimeRemainingColumn())
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task(f"{right} right", total=len(trials), completed=done)

    def show(outcome: TrialResult) -> None:
        nonlocal done, right
        done, right = done + 1, right + outcome.right
        bar.update(task, completed=done, description=f"{right} right")
        said = "right" if outcome.right else f"wrong ({outcome.stop_reason})"
        if outcome.error and outcome.is_outage:
            said = outcome.error.message
        elif console.is_terminal or done % max(1, len(trials) // _MOST_LINES):
            return
        console.print(one_line(f"{done}/{len(trials)} {outcome.case} {outcome.strategy}: {said}"))

    async def until_stopped() -> None:
        work = asyncio.create_task(
            evaluate(left, settings, results, concurrency=concurrency, on_outcome=show)
        )
        with on_stop_signal(work.cancel), suppress(asyncio.CancelledError):
            await work

    # What users' tools print must not get into output that a program reads.
    with redirect_stdout(sys.stderr), bar:
        asyncio.run(until_stopped())
