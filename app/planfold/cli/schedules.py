"""`planfold schedules`: requests that a service runs at set times."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option, Typer

from planfold.cli.backend import Backend, on_backend, plan_in
from planfold.cli.options import (
    Json,
    engine_options,
    load,
    remote_option,
    run_options,
    store_options,
    taking,
)
from planfold.cli.run import schema_in

if TYPE_CHECKING:
    from planfold.config.settings import Settings
    from planfold_graphs.contract.schedules import Schedule

app = Typer(help="Have a service run a goal or a recipe at set times.", no_args_is_help=True)

_Name = Annotated[str, Argument(help="The schedule's name.")]


@app.command("list")
@taking(settings=store_options)
def list_schedules(settings: "Settings", json: Json = False) -> None:
    """List schedules, with each one's next time and last run."""
    from planfold.cli.terminal import as_json, one_line, print_table

    found = on_backend(settings, lambda backend: backend.schedules())
    if json:
        print(as_json({"schedules": found}))
    elif not found:
        print("No schedules.")
    else:
        rows = [
            (one.name, one.cron, _next(one), str(one.skipped), one_line(_last(one), 100))
            for one in found
        ]
        print_table([("NAME", "CRON", "NEXT", "SKIPPED", "LAST"), *rows])


@app.command()
@taking(settings=store_options)
def show(name: _Name, settings: "Settings", json: Json = False) -> None:
    """Show a schedule's times, its request and its last run."""
    _print(on_backend(settings, lambda backend: backend.schedule(name)), json)


@app.command()
@taking(request=run_options, options=engine_options, url=remote_option)
def save(
    name: _Name,
    request: dict[str, Any],
    options: dict[str, Any],
    url: str | None,
    cron: Annotated[
        str, Option(metavar="'M H DAY MONTH WEEKDAY'", help="When, such as '0 9 * * MON'.")
    ],
    goal: Annotated[str | None, Argument(help="What to achieve.")] = None,
    timezone: Annotated[str, Option(metavar="NAME", help="Such as Europe/Paris.")] = "UTC",
    plan: Annotated[Path | None, Option(metavar="FILE", help="A ready plan; - for stdin.")] = None,
    recipe: Annotated[str | None, Option(metavar="NAME", help="A saved plan.")] = None,
    output_schema: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON Schema for the answer.")
    ] = None,
    json: Json = False,
) -> None:
    """Save a schedule, in the place of any of this name. Give its model and tools, or a --url."""
    if goal is None and plan is None and recipe is None:
        raise BadParameter("Give a GOAL, a --plan or a --recipe.")
    schema = schema_in(output_schema) if output_schema else None
    fields = {"goal": goal, "recipe": recipe, **request, "output_schema": schema}

    async def work(backend: Backend) -> "Schedule":
        from planfold.cli.parameters import fit_parameters

        fields["plan"] = await plan_in(plan, backend) if plan else None
        await fit_parameters(fields, fields["plan"], backend)
        return await backend.save_schedule(name, cron=cron, timezone=timezone, request=fields)

    settings = load(options, url)
    _print(on_backend(settings, work, with_models=True), json)
    if not (json or settings.url):
        print("It runs while `planfold serve` or `planfold worker` is on this database.")


@app.command()
@taking(settings=store_options)
def delete(name: _Name, settings: "Settings") -> None:
    """Remove a schedule. Runs that it started go on."""
    on_backend(settings, lambda backend: backend.delete_schedule(name))
    print(f"Deleted {name}.")


def _next(schedule: "Schedule") -> str:
    from zoneinfo import ZoneInfo

    return f"{schedule.next_at.astimezone(ZoneInfo(schedule.timezone)):%a %Y-%m-%d %H:%M:%S %Z}"


def _last(schedule: "Schedule") -> str:
    from planfold.endings import run_state

    if schedule.error:
        return f"not started: {schedule.error.message}"
    return f"{run_state(run)} {run.id}" if (run := schedule.last_run) else "no run yet"


def _print(schedule: "Schedule", json: bool) -> None:
    from planfold.cli.terminal import as_json, print_table
    from planfold_graphs.basics.values import preview

    if json:
        print(as_json(schedule))
        return
    print(f"{schedule.name}: {schedule.in_words} ({schedule.timezone})")
    print_table(
        [
            ("cron", schedule.cron),
            ("next", _next(schedule)),
            ("last", _last(schedule)),
            ("skipped", str(schedule.skipped)),
            ("request", preview(schedule.request, 500)),
        ]
    )
