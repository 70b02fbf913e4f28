"""`planfold recipes`: saved plans with parameters."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Option, Typer

from planfold.cli.backend import Backend, on_backend, plan_in
from planfold.cli.options import (
    Json,
    TypedParameters,
    engine_options,
    load,
    pairs,
    remote_option,
    store_options,
    taking,
)

if TYPE_CHECKING:
    from planfold.config.settings import Settings
    from planfold_graphs.recipes.model import Recipe

app = Typer(help="Save plans under a name, for `run --recipe`.", no_args_is_help=True)

_Name = Annotated[str, Argument(help="The recipe's name.")]


@app.command("list")
@taking(settings=store_options)
def list_recipes(settings: "Settings", json: Json = False) -> None:
    """List recipes, with their parameters."""
    from planfold.cli.terminal import as_json, one_line, print_table

    found = on_backend(settings, lambda backend: backend.recipes())
    if json:
        print(as_json({"recipes": found}))
    elif not found:
        print("No recipes.")
    else:
        print_table(
            (one.name, ", ".join([*one.required, *one.params]), one_line(one.description or "", 70))
            for one in found
        )


@app.command()
@taking(settings=store_options)
def show(name: _Name, settings: "Settings", json: Json = False) -> None:
    """Show a recipe's parameters and steps."""
    _print(on_backend(settings, lambda backend: backend.recipe(name)), json)


@app.command()
@taking(options=engine_options, url=remote_option)
def save(
    name: _Name,
    options: dict[str, Any],
    url: str | None,
    run: Annotated[str | None, Option(metavar="ID", help="Take the steps that worked.")] = None,
    plan: Annotated[Path | None, Option(metavar="FILE", help="A ready plan; - for stdin.")] = None,
    param: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Make this value a parameter, and its default."),
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="NAME=STEP.ARG", help="A place that the parameter takes. Repeatable."),
    ] = None,
    description: Annotated[
        str | None, Option(metavar="TEXT", help="By default, the run's goal.")
    ] = None,
    json: Json = False,
) -> None:
    """Save a run or a plan, in the place of any recipe of this name. Give its tools."""
    if (run is None) == (plan is None):
        raise BadParameter("Give either a --run or a --plan.")
    places: dict[str, list[str]] = {}
    for pair in at or ():
        [(parameter, place)] = pairs("--at", [pair]).items()
        places.setdefault(parameter, []).append(str(place))
    fields = {"params": TypedParameters(param), "at": places, "description": description}

    async def work(backend: Backend) -> "Recipe":
        ready = await plan_in(plan, backend) if plan else None
        return await backend.save_recipe(name, run_id=run, plan=ready, **fields)

    _print(on_backend(load(options, url), work, with_tools=True), json)


@app.command()
@taking(settings=store_options)
def export(name: _Name, settings: "Settings") -> None:
    """Print a recipe as YAML."""
    from planfold.formats.recipe_files import recipe_as_yaml

    print(recipe_as_yaml(on_backend(settings, lambda backend: backend.recipe(name))), end="")


@app.command("import")
@taking(options=engine_options, url=remote_option)
def import_recipe(
    file: Annotated[Path, Argument(help="What `export` prints; - for stdin.")],
    options: dict[str, Any],
    url: str | None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="By default, the file's own.")
    ] = None,
    json: Json = False,
) -> None:
    """Save the recipe in a YAML file, in the place of any of its name. Give its tools."""
    from planfold.formats.recipe_files import recipe_in_yaml
    from planfold.text import decode_text, read_text
    from planfold_graphs.errors import RequestError

    is_piped = str(file) == "-"
    if is_piped and not name:
        raise BadParameter("Give a --name for the recipe on stdin.")
    text = decode_text(sys.stdin.buffer.read(), "stdin") if is_piped else read_text(file)

    async def work(backend: Backend) -> "Recipe":
        try:
            return await backend.save_recipe(name or file.stem, **recipe_in_yaml(text))
        except RequestError as error:
            raise RequestError(f"{file}: {error}") from None

    _print(on_backend(load(options, url), work, with_tools=True), json)


@app.command()
@taking(settings=store_options)
def delete(name: _Name, settings: "Settings") -> None:
    """Remove a recipe."""
    on_backend(settings, lambda backend: backend.delete_recipe(name))
    print(f"Deleted {name}.")


def _print(recipe: "Recipe", json: bool) -> None:
    from planfold.cli.plan_text import outline
    from planfold.cli.terminal import as_json, one_line, printable
    from planfold_graphs.basics.values import preview

    if json:
        print(as_json(recipe))
        return
    lines = [
        f"{recipe.name}: {one_line(recipe.description)}" if recipe.description else recipe.name
    ]
    lines += [f"  {name} (required)" for name in recipe.required]
    lines += [f"  {name} = {preview(value, 200)}" for name, value in recipe.params.items()]
    print(printable("\n".join([*lines, "", *outline(recipe.plan.steps, whole=True)])))
