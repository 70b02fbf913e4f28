"""One attempt at one tool call."""

import asyncio
import copy
import logging
from typing import Any

from planfold_graphs.code import Code
from planfold_graphs.errors import StepError, ToolError
from planfold_graphs.tool import Args, Tool, ToolContext
from planfold_graphs.values import digest, shrink, to_json_value

_log = logging.getLogger("planfold.tools")
_MAX_MESSAGE = 2000


async def invoke(tool: Tool, args: Args, context: ToolContext, timeout_s: float) -> Any:
    """The tool's value as JSON data. Raises `ToolError`, or `StepError` if it may have acted."""
    try:
        async with asyncio.timeout(timeout_s) as timeout:
            # The arguments are other steps' results, which a tool must not be able to change.
            return to_json_value(await tool.run(copy.deepcopy(args), context))
    except ToolError as error:
        raise ToolError(_message(str(error)), code=error.code) from None
    except (Exception, SystemExit, asyncio.CancelledError) as error:
        task = asyncio.current_task()
        if isinstance(error, asyncio.CancelledError) and task and task.cancelling():
            raise
        if timeout.expired():
            message = f"{tool.name} gave no result within {timeout_s:g} s."
            raise StepError(message, code="timeout") from None
        _log.info("%s raised", tool.name, exc_info=True, extra={"run_id": context.run_id})
        message = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise StepError(_message(message), code="tool_exception") from None


def fingerprint(tool: str, args: Args) -> str:
    """The same for two calls exactly when they ask the same of the same tool."""
    return digest(tool, args)


def shown(args: Args) -> Args:
    """`args` as plain JSON data."""
    return {name: str(value) if isinstance(value, Code) else value for name, value in args.items()}


def _message(text: str) -> str:
    return str(shrink(to_json_value(text), _MAX_MESSAGE))
