"""`planfold runs`: the history, and what can be done to a run in it."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, BadParameter, Option, Typer

from planfold.cli.backend import Backend, on_backend
from planfold.cli.options import (
    Json,
    RunId,
    Save,
    engine_options,
    json_or_text,
    load,
    remote_option,
    store_options,
    taking,
)
from planfold.cli.run import see_through

if TYPE_CHECKING:
    from planfold.config.settings import Settings
    from planfold_graphs.contract.events import InputRequest

app = Typer(help="List, show, resume, cancel, delete and compare runs.", no_args_is_help=True)

_Status = Literal["queued", "running", "waiting", "completed", "partial", "failed", "cancelled"]


@app.command("list")
@taking(settings=store_options)
def list_runs(
    settings: "Settings",
    status: Annotated[_Status | None, Option(help="Only runs in this status.")] = None,
    search: Annotated[str | None, Option(metavar="TEXT", help="Text that the goal holds.")] = None,
    limit: Annotated[int, Option(min=1, max=200, help="How many to show.")] = 20,
    cursor: Annotated[str | None, Option(metavar="ID", help="Only runs older than this.")] = None,
    json: Json = False,
) -> None:
    """List runs, newest first."""
    from planfold.cli.lines import run_cells
    from planfold.cli.terminal import as_json, print_table

    page = on_backend(
        settings,
        lambda backend: backend.runs(limit=limit, cursor=cursor, status=status, search=search),
    )
    if json:
        print(as_json(page))
    elif not page.runs:
        print("No runs.")
    else:
        print_table((run.id, *run_cells(run)) for run in page.runs)


@app.command()
@taking(settings=store_options)
def show(run_id: RunId, settings: "Settings", save: Save = None, json: Json = False) -> None:
    """Show a run's steps, answer and writes. The JSON has whole outputs."""
    from planfold.cli.lines import answer_of, ending_of, step_summary
    from planfold.cli.saving import save_artifacts
    from planfold.cli.terminal import as_json, print_table, printable
    from planfold.cli.write_table import WriteTable
    from planfold.endings import step_state

    async def fetch(backend: Backend) -> Any:
        found = await backend.get(run_id)
        if save:
            await save_artifacts(backend, found, save)
        return found

    run = on_backend(settings, fetch)
    if json:
        print(as_json(run))
        return
    if run.goal:
        print(printable(run.goal), end="\n\n")
    print_table((path, step_state(step), step_summary(step)) for path, step in run.steps.items())
    writes = WriteTable(run, is_whole=True).lines()
    print("", *answer_of(run), *writes, *ending_of(run), sep="\n")


@app.command("model-calls")
@taking(settings=store_options)
def model_calls(
    run_id: RunId,
    settings: "Settings",
    whole: Annotated[bool, Option("--whole", help="Repeat what an earlier call had too.")] = False,
    json: Json = False,
) -> None:
    """Show what each model call was sent, and what came back. The JSON has the schemas."""
    from planfold.cli.call_text import calls_as_text
    from planfold.cli.terminal import as_json

    calls = on_backend(settings, lambda backend: backend.model_calls(run_id))
    print(as_json(calls) if json else calls_as_text(calls, whole=whole) or "No model calls.")


@app.command()
@taking(options=engine_options, url=remote_option)
def resume(
    run_id: RunId,
    options: dict[str, Any],
    url: str | None,
    decision: Annotated[
        Literal["approve", "reject", "edit", "revise", "answer"] | None,
        Option(help="Decide without being asked."),
    ] = None,
    request: Annotated[
        str | None, Option(metavar="ID", help="The request to decide, if several are open.")
    ] = None,
    value: Annotated[
        str | None,
        Option(metavar="JSON|TEXT", help="The new plan, arguments or edits; feedback; an answer."),
    ] = None,
    save: Save = None,
    json: Json = False,
) -> None:
    """Go on with a run that waits or was cut off. Give the model and tools that it started with."""
    if decision is None and (request or value):
        raise BadParameter("--request and --value go with a --decision.")

    async def go_on(backend: Backend) -> str:
        from planfold_graphs.errors import ConflictError

        if take_up := getattr(backend, "take_up", None):
            await take_up(run_id)
        run = await backend.get(run_id)
        if decision:
            waiting = [asked.request_id for asked in run.waiting_for]
            if not request and len(waiting) != 1:
                fix = f"Choose a --request: {', '.join(waiting)}." if waiting else ""
                raise ConflictError(f"The run has {len(waiting)} open requests. {fix}".strip())
            if not request and decision in ("approve", "edit") and _needs_name(run.waiting_for[0]):
                fix = f"To {decision} it, add --request {waiting[0]}."
                raise ConflictError(f"{run.waiting_for[0].question} {fix}")
            given = value if value is None or decision == "revise" else json_or_text(value)
            await backend.resume(run_id, request or waiting[0], decision, given, wait=False)
        return run_id

    see_through(load(options, url), go_on, as_json=json, save=save)


def _needs_name(asked: "InputRequest") -> bool:
    """A command that is given twice must not make a write twice, nor one that nobody has seen."""
    return bool(asked.changed) or any(call.repeats for call in (asked, *(asked.writes or ())))


@app.command()
@taking(settings=store_options)
def cancel(run_id: RunId, settings: "Settings") -> None:
    """Stop a run. Finished work is kept."""
    from planfold.cli.lines import ending_of
    from planfold.cli.write_table import WriteTable

    run = on_backend(settings, lambda backend: backend.cancel(run_id))
    print(ending_of(run)[0], *WriteTable(run).lines(), sep="\n")


@app.command()
@taking(settings=store_options)
def delete(run_id: RunId, settings: "Settings") -> None:
    """Remove a run. To remove what later runs were shown of it, delete its thread."""
    on_backend(settings, lambda backend: backend.delete(run_id))
    print(f"Deleted {run_id}.")


@app.command()
@taking(settings=store_options)
def diff(
    first: Annotated[str, Argument(help="A run's id.")],
    second: Annotated[str, Argument(help="The id of the run to compare with it.")],
    settings: "Settings",
) -> None:
    """Show what differs between two runs: goal, steps, writes, ending, answer and usage."""
    from planfold.cli.comparing import differences

    async def compare(backend: Backend) -> list[str]:
        return differences(await backend.get(first), await backend.get(second))

    print("\n".join(on_backend(settings, compare)) or "The runs do not differ.")
