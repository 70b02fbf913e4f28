"""The options that commands share."""

import inspect
import json
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

if TYPE_CHECKING:
    from planfold.config.settings import Settings

Command = Callable[..., None]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
Save = Annotated[
    Path | None, Option(metavar="FOLDER", help="Save the files that the run makes here.")
]
RunId = Annotated[str, typer.Argument(help="A run's id, as `planfold runs list` shows it.")]
_Db = Annotated[str | None, Option(metavar="URL", help="sqlite:///file.db or postgresql://...")]
# Taken all the same, so that a script can give every command the same options.
_Unused = Annotated[list[str] | None, Option(hidden=True)]
_Url = Annotated[
    str | None,
    Option("--url", metavar="URL", help="Use this service, with the key in PLANFOLD_API_KEY."),
]


def taking(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the options of these functions, and each one's result under its keyword.

    An option of the command's own takes the place of a shared one of its name.
    """

    def decorate(command: Command) -> Command:
        own = {n: p for n, p in inspect.signature(command).parameters.items() if n not in groups}
        shared = {
            key: {n: p for n, p in inspect.signature(group).parameters.items() if n not in own}
            for key, group in groups.items()
        }

        @wraps(command)
        def combined(**given: Any) -> None:
            for key, group in groups.items():
                given[key] = group(**{name: given.pop(name) for name in shared[key]})
            command(**given)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for group in (own, *shared.values())
            for parameter in group.values()
        ]
        combined.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        combined.__annotations__ = {p.name: p.annotation for p in parameters}
        return combined

    return decorate


def engine_options(
    model: Annotated[
        str | None, Option(metavar="NAME", help="A model's name, or `local` for the embedded one.")
    ] = None,
    tools: Annotated[
        list[str] | None,
        Option(metavar="FILE.py|module[:attr]", help="Where your tools are. Repeatable."),
    ] = None,
    files: Annotated[
        Path | None, Option(metavar="DIR", help="A folder to read, search and query.")
    ] = None,
    mcp: Annotated[
        Path | None, Option(metavar="FILE.json", help="The `mcpServers` whose tools to use.")
    ] = None,
    db: _Db = None,
) -> dict[str, Any]:
    return {"model": model, "tools": tools or None, "files": files, "mcp": mcp, "db": db}


def remote_option(url: _Url = None) -> str | None:
    return url


def store_options(
    db: _Db = None,
    url: _Url = None,
    model: _Unused = None,
    tools: _Unused = None,
    files: _Unused = None,
    mcp: _Unused = None,
) -> "Settings":
    return load({"db": db}, url)


def load(options: dict[str, Any], url: str | None = None, **more: Any) -> "Settings":
    from planfold.config.settings import environment, load_settings
    from planfold_graphs.errors import ConfigError

    # Users' tools, LangSmith and OpenTelemetry read their own variables from `.env` too.
    os.environ.update(environment())
    settings = load_settings(**options, **more, url=url)
    given = [f"--{name}" for name, value in options.items() if value is not None]
    if url and given:
        raise ConfigError(f"A service has its own model, tools and store. Drop {given[0]}.")
    # Options for this process win over a service that only the settings name.
    return settings.model_copy(update={"url": None}) if given else settings


def request_options(
    strategy: Annotated[
        str | None, Option(metavar="NAME", help="How to plan. See `planfold strategies`.")
    ] = None,
    option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="An option of the strategy.")
    ] = None,
    context: Annotated[str | None, Option(metavar="TEXT", help="Facts for the planner.")] = None,
    criteria: Annotated[
        list[str] | None, Option(metavar="TEXT", help="What the judge holds the run to.")
    ] = None,
    only: Annotated[
        list[str] | None, Option(metavar="TOOL", help="Narrow the tools to these. Repeatable.")
    ] = None,
    limit: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A limit, such as max_seconds=60.")
    ] = None,
    param: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="A parameter of the plan or recipe.")
    ] = None,
    memory: Annotated[
        str | None, Option(metavar="NAME", help="A memory that is kept across runs.")
    ] = None,
) -> dict[str, Any]:
    fields = {
        "strategy": strategy,
        "options": pairs("--option", option),
        "context": context,
        "success_criteria": criteria,
        "tools": only,
        "limits": pairs("--limit", limit),
        "params": TypedParameters(param),
        "memory": memory,
    }
    return {name: value for name, value in fields.items() if value}


class TypedParameters(dict[str, Any]):
    """Each `--param`. A number that would read back otherwise, such as 3.10, is kept as text."""

    def __init__(self, given: list[str] | None) -> None:
        self.texts = _texts("--param", given)
        for name, text in self.texts.items():
            value = json_or_text(text)
            self[name] = text if type(value) in (int, float) and str(value) != text else value


def _conversation_options(
    thread: Annotated[
        str | None, Option(metavar="NAME", help="The thread to start or go on with.")
    ] = None,
    instructions: Annotated[
        str | None, Option(metavar="TEXT", help="Rules and tone, for every model call.")
    ] = None,
    agent: Annotated[
        str | None, Option(metavar="NAME", help="A named agent. See `planfold agents`.")
    ] = None,
    upload: Annotated[
        list[Path] | None,
        Option("--file", metavar="PATH", help="A file to upload for it. Repeatable."),
    ] = None,
) -> dict[str, Any]:
    return _given(thread_id=thread, instructions=instructions, agent=agent, files=upload or None)


def _running_options(
    approve: Annotated[
        Literal["writes", "preview", "plan", "none"] | None,
        Option(help="What you are asked to approve. The default is writes, or the agent's."),
    ] = None,
    judge: Annotated[
        Literal["auto", "rules", "every_step"], Option(help="When the judge asks a model.")
    ] = "auto",
    cite: Annotated[bool, Option(help="Whether the answer has citation marks.")] = True,
    secret: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Give tools this variable's value as a secret. Repeatable."),
    ] = None,
) -> dict[str, Any]:
    secrets = {name: _secret(name) for name in secret or ()}
    return _given(approve=approve, judge=judge, cite=cite, secrets=secrets or None)


def _merged(*groups: Callable[..., dict[str, Any]]) -> Callable[..., dict[str, Any]]:
    """One group with the options, and the fields, of them all."""
    options = {group: inspect.signature(group).parameters for group in groups}

    def fields(**given: Any) -> dict[str, Any]:
        parts = (group(**{name: given[name] for name in names}) for group, names in options.items())
        return {name: value for part in parts for name, value in part.items()}

    parameters = [parameter for named in options.values() for parameter in named.values()]
    fields.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return fields


plan_options = _merged(_conversation_options, request_options)
run_options = _merged(_conversation_options, _running_options, request_options)


def _given(**fields: Any) -> dict[str, Any]:
    """What the person has not chosen is left to the named agent."""
    return {name: value for name, value in fields.items() if value is not None}


def _secret(name: str) -> str:
    from planfold.config.settings import environment

    if value := environment().get(name):
        return value
    if "=" in name:
        problem = "Give only a variable's name. A value here shows in the list of processes."
    else:
        problem = f"The variable {name} is not set, or is empty. Export it, or put it in .env."
    raise typer.BadParameter(problem, param_hint="--secret")


def pairs(flag: str, given: list[str] | None) -> dict[str, Any]:
    """Each NAME=VALUE. A value is JSON where it reads as JSON, and otherwise text."""
    return {name: json_or_text(text) for name, text in _texts(flag, given).items()}


def _texts(flag: str, given: list[str] | None) -> dict[str, str]:
    texts = {}
    for pair in given or ():
        name, equals, text = pair.partition("=")
        if not (name and equals):
            raise typer.BadParameter(f"{pair!r} is not of the form NAME=VALUE.", param_hint=flag)
        texts[name] = text
    return texts


def json_or_text(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value
