"""The `planfold` command."""

import gc
import sys
from typing import Annotated

import typer

from planfold.cli import (
    catalog,
    chat,
    doctor,
    evaluate,
    memory,
    plans,
    recipes,
    restored,
    run,
    runs,
    schedules,
    serve,
    threads,
)

app = typer.Typer(
    help="Plan a goal, run its steps in parallel, and answer from what they found.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    # Rich would double the time that --help takes.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    run.run,
    chat.chat,
    plans.plan,
    plans.validate,
    plans.edit,
    serve.serve,
    serve.worker,
    serve.mcp,
    restored.restored,
    catalog.tools,
    catalog.agents,
    catalog.strategies,
    doctor.doctor,
):
    app.command()(command)
app.command("eval")(evaluate.evaluate)
app.add_typer(runs.app, name="runs")
app.add_typer(threads.app, name="threads")
app.add_typer(recipes.app, name="recipes")
app.add_typer(schedules.app, name="schedules")
app.add_typer(memory.app, name="memory")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"planfold {version('planfold')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    """Exits with 2 where the usage, the configuration or the plan must change."""
    # At its default, the collector takes a good part of the time that imports and runs take.
    gc.set_threshold(10_000, 10, 10)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app()
    except Exception as error:
        from planfold.cli.terminal import printable
        from planfold_graphs.errors import ConfigError, PlanfoldError, RequestError

        if not isinstance(error, PlanfoldError):
            raise
        print(f"planfold: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ConfigError | RequestError) else 1)
