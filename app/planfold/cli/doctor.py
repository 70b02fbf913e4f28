"""`planfold doctor`."""

from typing import Any

import typer

from planfold.cli.options import engine_options, load, taking


@taking(options=engine_options)
def doctor(options: dict[str, Any]) -> None:
    """Try the model, the store and each source of tools, and say what to fix."""
    from planfold.cli.terminal import printable
    from planfold.config.checkup import findings

    has_failed = False
    for found in findings(load(options)):
        text = printable(f"{found.subject}: {found.text}").replace("\n", "\n      ")
        print(f"{found.level:4}  {text}", flush=True)
        has_failed |= found.level == "FAIL"
    raise typer.Exit(int(has_failed))
