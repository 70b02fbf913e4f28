"""`planfold tools`, `planfold agents` and `planfold strategies`."""

from typing import Any

from planfold.cli.backend import on_backend
from planfold.cli.options import Json, engine_options, load, remote_option, taking


@taking(options=engine_options, url=remote_option)
def tools(options: dict[str, Any], url: str | None, json: Json = False) -> None:
    """List the tools that a run may use."""
    from planfold.cli.terminal import as_json, one_line, print_table

    found = on_backend(load(options, url), lambda backend: backend.tools(), with_tools=True)
    if json:
        print(as_json(found))
        return
    print_table(
        (
            one_line(f"{tool.name}({', '.join(tool.parameters.get('properties', ()))})", 48),
            tool.effect + ", untrusted" * tool.untrusted,
            one_line(tool.description.strip().partition("\n")[0], 100),
        )
        for tool in found
    )


@taking(url=remote_option)
def agents(url: str | None, json: Json = False) -> None:
    """List the named agents, for --agent. The JSON has what each is held to."""
    from planfold.cli.terminal import as_json, print_table

    found = on_backend(load({}, url), lambda backend: backend.agents())
    if json:
        print(as_json(found))
    elif found:
        print_table((agent.name, agent.description) for agent in found)
    else:
        print("No agents. Each is an [agents.NAME] table in planfold.toml.")


@taking(url=remote_option)
def strategies(url: str | None, json: Json = False) -> None:
    """List the ways to plan. The JSON has the options of each."""
    from planfold.cli.terminal import as_json, print_table

    found = on_backend(load({}, url), lambda backend: backend.strategies())
    if json:
        print(as_json(found))
    else:
        print_table((strategy.name, strategy.description) for strategy in found)
