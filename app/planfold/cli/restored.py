"""`planfold restored`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from typer import Option

from planfold.cli.options import store_options, taking

if TYPE_CHECKING:
    from planfold.config.settings import Settings


@taking(settings=store_options)
def restored(settings: "Settings", url: Annotated[str | None, Option(hidden=True)] = None) -> None:
    """After restoring a backup, have its open runs ask before any write.

    Run it before the service starts.
    """
    import asyncio

    from planfold.config.storage import open_store
    from planfold.runs.restoring import mark_open_runs, pass_over_due_schedules
    from planfold.store.connecting import named
    from planfold_graphs.errors import ConfigError

    if url or settings.url:
        raise ConfigError("This opens the restored database itself, and no service. Give its --db.")
    with closing(open_store(settings)) as store:
        count, database = asyncio.run(mark_open_runs(store)), named(store.database.url)
        passed = asyncio.run(pass_over_due_schedules(store))
    if count:
        runs = "1 open run" if count == 1 else f"{count} open runs"
        print(f"Marked {runs} in {database}. Each will ask a person before any write.")
    else:
        print(f"No run is open in {database}.")
    if passed:
        print(f"{passed} schedule(s) came due since the backup. Each waits for its next time.")
