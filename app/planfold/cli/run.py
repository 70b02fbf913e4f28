"""`planfold run`."""

import os
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from planfold.cli.backend import Backend, on_backend, plan_in
from planfold.cli.options import (
    Json,
    Save,
    engine_options,
    load,
    remote_option,
    run_options,
    taking,
)

if TYPE_CHECKING:
    from planfold.config.settings import Settings


@taking(request=run_options, options=engine_options, url=remote_option)
def run(
    request: dict[str, Any],
    options: dict[str, Any],
    url: str | None,
    goal: Annotated[str | None, Argument(help="What to achieve.")] = None,
    plan: Annotated[Path | None, Option(metavar="FILE", help="A ready plan; - for stdin.")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="A saved plan.")] = None,
    output_schema: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON Schema for the answer.")
    ] = None,
    save: Save = None,
    json: Json = False,
) -> None:
    """Run a goal or a plan, with live progress.

    Exits with 0 if the run completed; with 1 if it ended otherwise, or waits for a person and
    there is no terminal to ask at; with 2 for bad usage, configuration or plan.
    """
    if goal is None and plan is None and recipe is None:
        raise BadParameter("Give a GOAL, a --plan or a --recipe.")
    fields = {**request, "recipe": recipe}
    if output_schema:
        fields["output_schema"] = schema_in(output_schema)

    async def start(backend: Backend) -> str:
        from planfold.cli.parameters import fit_parameters

        ready = await plan_in(plan, backend) if plan else None
        await fit_parameters(fields, ready, backend)
        return (await backend.start(goal, plan=ready, **fields)).id

    see_through(load(options, url), start, as_json=json, save=save)


def see_through(
    settings: "Settings",
    begin: Callable[[Backend], Awaitable[str]],
    *,
    as_json: bool,
    save: Path | None = None,
) -> None:
    """Show the run whose id `begin` gives, until it ends or must be left waiting, and exit."""
    from planfold.cli import terminal
    from planfold.cli.following import follow
    from planfold.cli.saving import prepare, save_artifacts

    if save:
        prepare(save)

    progress = sys.stderr if as_json else sys.stdout

    async def work(backend: Backend) -> Any:
        ended = await follow(backend, await begin(backend), progress)
        if save:
            await save_artifacts(backend, ended, save)
        return ended

    with _children_print_to_stderr() if as_json else nullcontext():
        ended = on_backend(settings, work, with_models=True)
    if as_json:
        print(terminal.as_json(ended))
    raise Exit(0 if ended.status == "completed" else 1)


@contextmanager
def _children_print_to_stderr() -> Iterator[None]:
    """A program that a tool starts writes to the descriptor, and not through `sys.stdout`."""
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def schema_in(path: Path) -> Any:
    import json

    from planfold.text import read_text
    from planfold_graphs.errors import RequestError

    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise RequestError(f"{path} is not valid JSON: {error}.") from None
