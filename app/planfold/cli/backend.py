"""Where a command does its work: in this process, or on a service."""

import sys
from collections.abc import Awaitable, Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

if TYPE_CHECKING:
    from planfold.cli.local import Local
    from planfold.client import AsyncClient
    from planfold.config.settings import Settings

T = TypeVar("T")
Backend: TypeAlias = "AsyncClient | Local"


def on_backend(
    settings: "Settings",
    work: Callable[[Backend], Awaitable[T]],
    *,
    with_tools: bool = False,
    with_models: bool = False,
) -> T:
    import asyncio

    async def closing(backend: Backend) -> T:
        try:
            return await work(backend)
        finally:
            await backend.close()

    # What users' tools print must not get into output that a program reads.
    with redirect_stdout(sys.stderr):
        if settings.url:
            from planfold.client import AsyncClient

            key = settings.api_key.get_secret_value() if settings.api_key else None
            return asyncio.run(closing(AsyncClient(settings.url, key)))

        from planfold.cli.local import Local

        local = Local(settings, with_tools=with_tools or with_models, with_models=with_models)
        return asyncio.run(closing(local))


async def plan_in(path: Path, backend: Backend) -> Any:
    """The plan in a file, or on stdin for `-`. Its errors name the file."""
    from planfold.formats.plan_files import read_plan
    from planfold.text import decode_text, read_text
    from planfold_graphs.errors import Issue, PlanError

    text = decode_text(sys.stdin.buffer.read(), "stdin") if str(path) == "-" else read_text(path)
    tools: Any = {tool.name: tool for tool in await backend.tools(with_files=True)}
    try:
        return read_plan(text, tools)
    except PlanError as error:
        placed = [Issue(code=issue.code, message=f"{path}: {issue}") for issue in error.issues]
        raise PlanError(placed) from None
