"""`planfold memory`: what runs that name a memory see."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from planfold.cli.backend import Backend, on_backend
from planfold.cli.options import Json, store_options, taking

if TYPE_CHECKING:
    from planfold.config.settings import Settings

app = Typer(help="Read, edit and delete what is kept for `run --memory`.", no_args_is_help=True)

_Name = Annotated[str, Argument(help="The memory's name.")]


@app.command("list")
@taking(settings=store_options)
def list_memories(settings: "Settings", json: Json = False) -> None:
    """List memories by name."""
    from planfold.cli.terminal import as_json

    async def every_name(backend: Backend) -> list[str]:
        pages = [await backend.memories(limit=1000)]
        while cursor := pages[-1].next:
            pages.append(await backend.memories(limit=1000, cursor=cursor))
        return [name for page in pages for name in page.memories]

    names = on_backend(settings, every_name)
    print(as_json({"memories": names}) if json else "\n".join(names) or "No memories.")


@app.command()
@taking(settings=store_options)
def show(name: _Name, settings: "Settings", json: Json = False) -> None:
    """Show a memory's blocks, and its lessons with their ids."""
    from planfold.cli.terminal import as_json, print_table, printable

    memory = on_backend(settings, lambda backend: backend.memory(name))
    if json:
        print(as_json(memory))
        return
    for label, text in memory.blocks.items():
        print(printable(f"[{label}]\n{text}\n"))
    print_table((one.id, f"{one.time.astimezone():%Y-%m-%d}", one.text) for one in memory.lessons)


@app.command("set")
@taking(settings=store_options)
def set_block(
    name: _Name,
    label: Annotated[str, Argument(help="The block's label, such as user or style.")],
    text: Annotated[str, Argument(help="What it is to say.")],
    settings: "Settings",
) -> None:
    """Write a block, such as who the user is or how to behave."""
    on_backend(settings, lambda backend: backend.set_block(name, label, text))
    print(f"Set the block {label} of {name}.")


@app.command()
@taking(settings=store_options)
def add(
    name: _Name, text: Annotated[str, Argument(help="A short sentence.")], settings: "Settings"
) -> None:
    """Add a lesson, as the tool `remember` does."""
    on_backend(settings, lambda backend: backend.add_lesson(name, text))
    print(f"Added the lesson to {name}.")


@app.command()
@taking(settings=store_options)
def delete(
    name: _Name,
    settings: "Settings",
    block: Annotated[str | None, Option(metavar="LABEL", help="Only this block.")] = None,
    lesson: Annotated[str | None, Option(metavar="ID", help="Only this lesson.")] = None,
) -> None:
    """Remove a memory, or one part of it."""
    on_backend(settings, lambda backend: backend.delete_memory(name, block=block, lesson=lesson))
    print(f"Deleted {block or lesson} from {name}." if block or lesson else f"Deleted {name}.")
