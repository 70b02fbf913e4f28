"""`planfold plan`, `planfold validate` and `planfold edit`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Exit, Option

from planfold.cli.backend import Backend, on_backend, plan_in
from planfold.cli.options import Json, engine_options, load, plan_options, remote_option, taking

if TYPE_CHECKING:
    from planfold_graphs.contract.reports import PlanReport

_Form = Literal["json", "yaml", "mermaid", "text"]
_File = Annotated[Path, Argument(help="JSON, YAML, ReWOO lines or a numbered list; - for stdin.")]
_Format = Annotated[_Form, Option("--format", help="How to print the plan.")]


@taking(request=plan_options, options=engine_options, url=remote_option)
def plan(
    goal: Annotated[str, Argument(help="What to achieve.")],
    request: dict[str, Any],
    options: dict[str, Any],
    url: str | None,
    form: _Format = "json",
    json: Json = False,
) -> None:
    """Plan for a goal without executing. `run --plan` takes what this prints."""
    from planfold.cli.plan_text import formatted

    settings = load(options, url)
    written = on_backend(settings, lambda backend: backend.plan(goal, **request), with_models=True)
    print(formatted(written, "json" if json else form))


@taking(request=plan_options, options=engine_options, url=remote_option)
def validate(
    file: _File,
    request: dict[str, Any],
    options: dict[str, Any],
    url: str | None,
    form: _Format = "text",
    json: Json = False,
) -> None:
    """Check a plan, and show every issue or else its size. Exits with 2 if it is not valid."""
    from planfold.cli.parameters import fit_parameters
    from planfold.cli.plan_text import formatted, size_of
    from planfold.cli.terminal import as_json, printable
    from planfold_graphs.contract.reports import PlanReport
    from planfold_graphs.errors import PlanError

    async def check(backend: Backend) -> PlanReport:
        try:
            given = await plan_in(file, backend)
        except PlanError as error:
            return PlanReport(valid=False, issues=error.issues)
        await fit_parameters(request, given, backend)
        return await backend.edit(given, **request)

    report = on_backend(load(options, url), check, with_tools=True)
    if json:
        print(as_json(report))
        raise Exit(0 if report.valid else 2)
    print(formatted(_valid_plan(report), form))
    output = sys.stdout if form == "text" else sys.stderr
    if report.flows:
        print(
            "\nUntrusted results reach these calls, which ask unless a rule allows them:",
            file=output,
        )
    for flow in report.flows:
        what = flow.argument or "a model chooses its calls"
        print(f"  {flow.step_id}: {printable(what)}, from {flow.source}", file=output)
    if report.complexity:
        print(f"\nThe plan is valid: {size_of(report.complexity)}", file=output)


@taking(options=engine_options, url=remote_option)
def edit(
    file: _File,
    options: dict[str, Any],
    url: str | None,
    remove: Annotated[
        list[str] | None, Option(metavar="ID", help="Remove this step. Repeatable.")
    ] = None,
    add: Annotated[
        list[str] | None, Option(metavar="STEP", help="Add a step in JSON or YAML. Repeatable.")
    ] = None,
    optimise: Annotated[bool, Option("--optimise", help="Merge identical reads.")] = False,
    form: _Format = "json",
) -> None:
    """Print a plan with steps removed, added or merged. The file is left as it is."""
    from planfold.cli.plan_text import formatted
    from planfold.formats.yaml_text import read_yaml

    async def change(backend: Backend) -> "PlanReport":
        steps = [read_yaml(step) for step in add or ()]
        given = await plan_in(file, backend)
        return await backend.edit(given, remove=remove or (), add=steps, optimise=optimise)

    print(formatted(_valid_plan(on_backend(load(options, url), change, with_tools=True)), form))


def _valid_plan(report: "PlanReport") -> Any:
    from planfold_graphs.errors import PlanError

    if not report.valid:
        raise PlanError(report.issues)
    return report.plan
