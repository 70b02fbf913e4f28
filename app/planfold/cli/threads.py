"""`planfold threads`: the conversations that `chat` and `run --thread` hold."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from planfold.cli.backend import on_backend
from planfold.cli.options import Json, store_options, taking

if TYPE_CHECKING:
    from planfold.config.settings import Settings

app = Typer(help="List, show and delete threads.", no_args_is_help=True)

_Name = Annotated[str, Argument(help="The thread's name.")]


@app.command("list")
@taking(settings=store_options)
def list_threads(
    settings: "Settings",
    limit: Annotated[int, Option(min=1, max=200, help="How many to show.")] = 20,
    cursor: Annotated[str | None, Option(metavar="ID", help="The last page's `next`.")] = None,
    json: Json = False,
) -> None:
    """List threads with their last runs, the last used first."""
    from planfold.cli.lines import run_cells
    from planfold.cli.plan_text import counted
    from planfold.cli.terminal import as_json, print_table

    page = on_backend(settings, lambda backend: backend.threads(limit=limit, cursor=cursor))
    if json:
        print(as_json(page))
        return
    print_table((t.id, counted(t.run_count, "turn"), *run_cells(t.last_run)) for t in page.threads)
    if page.next or not page.threads:
        print(f"For more, add --cursor {page.next}" if page.next else "No threads.")


@app.command()
@taking(settings=store_options)
def show(name: _Name, settings: "Settings", json: Json = False) -> None:
    """Show each turn's message, answer and writes. The JSON has whole runs."""
    from planfold.cli.chat_view import exchange_of
    from planfold.cli.lines import ending_of
    from planfold.cli.terminal import as_json
    from planfold.cli.write_table import WriteTable

    thread = on_backend(settings, lambda backend: backend.thread(name))
    if json:
        print(as_json(thread))
        return
    for run in thread.runs:
        print(*exchange_of(run), *WriteTable(run).lines(), *ending_of(run), "", sep="\n")


@app.command()
@taking(settings=store_options)
def delete(name: _Name, settings: "Settings") -> None:
    """Remove all trace of a thread's runs. One that is open is cancelled first."""
    on_backend(settings, lambda backend: backend.delete_thread(name))
    print(f"Deleted the thread {name}.")
