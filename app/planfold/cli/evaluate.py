"""`planfold eval`."""

import sys
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option

from planfold.cli.options import Json, engine_options, load, request_options, taking


@taking(request=request_options, options=engine_options)
def evaluate(
    request: dict[str, Any],
    options: dict[str, Any],
    cases: Annotated[Path, Argument(help='JSON Lines: {"goal": ..., "expected": ...}.')],
    strategy: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A strategy, or `bare` for the model alone. Repeatable."),
    ] = None,
    model: Annotated[list[str] | None, Option(metavar="NAME", help="A model. Repeatable.")] = None,
    trials: Annotated[int, Option(min=1, metavar="N", help="Run each case N times.")] = 1,
    first: Annotated[
        int | None, Option(min=1, metavar="N", help="Take only the first N cases.")
    ] = None,
    concurrency: Annotated[int, Option(min=1, metavar="N", help="Runs at one time.")] = 1,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Where results go. [default: CASES.eval]")
    ] = None,
    fresh: Annotated[bool, Option("--fresh", help="Make again the runs that are saved.")] = False,
    approve: Annotated[
        Literal["writes", "none"], Option(help="`none` lets writes run; else they end their run.")
    ] = "writes",
    json: Json = False,
) -> None:
    """Score strategies and models on goals with expected answers.

    Each run is saved when it ends, so the same command goes on after an interruption. Exits with
    0 once every run is made, whatever the score; with 1 if some are left; with 2 for bad usage,
    configuration or cases.
    """
    from planfold.cli.evaluating import run_with_progress
    from planfold.cli.terminal import as_json, print_table, printable
    from planfold.evals.cases import read_cases
    from planfold.evals.evaluation import trials_of
    from planfold.evals.outcomes import results_in
    from planfold.evals.plot import plot
    from planfold.evals.report import report_of, table

    chosen = read_cases(cases)[:first]
    folder = out or Path(f"{cases.stem}.eval")
    # Thousands of trial runs do not belong in the history that the settings name.
    settings = load({**options, "db": options["db"] or f"sqlite:///{folder / 'runs.db'}"})
    wanted = trials_of(
        chosen,
        settings,
        folder,
        strategies=strategy or ["plan_execute"],
        models=model or [settings.model],
        repeats=trials,
        request={**request, "approve": approve},
    )
    with results_in(folder) as results:
        if fresh:
            results.forget(trial.key for trial in wanted)
        run_with_progress(wanted, settings, results, concurrency)
        outcomes = [outcome for trial in wanted if (outcome := results.finished(trial.key))]
        report = report_of(outcomes, unfinished=len(wanted) - len(outcomes))
        if outcomes:
            (folder / "report.json").write_text(f"{as_json(report)}\n", encoding="utf-8")
            (folder / "report.svg").write_text(plot(report, cases.name), encoding="utf-8")
    if json:
        print(as_json(report))
    elif outcomes:
        print_table(table(report))
    if outcomes:
        print(printable(f"The report, its plot and every answer are in {folder}"), file=sys.stderr)
    if report.unfinished:
        left = f"{report.unfinished} of {len(wanted)} runs are left."
        print(f"{left} Give the command again, without --fresh, to go on.", file=sys.stderr)
        raise Exit(1)
