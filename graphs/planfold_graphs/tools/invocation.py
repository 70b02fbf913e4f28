"""One attempt at one tool call."""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterable
from copy import deepcopy
from functools import partial
from typing import Any

from planfold_graphs.basics import limits
from planfold_graphs.basics.blocking import in_thread_if, in_thread_if_large, stuck_threads
from planfold_graphs.basics.redaction import masked, redact
from planfold_graphs.basics.values import digest, plain, shrink, size_up_to, well_formed
from planfold_graphs.errors import SignInError, StepError, ToolError
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.conversion import converted, drained_async
from planfold_graphs.tools.tool import Args, Tool, ToolContext

_log = logging.getLogger("planfold.tools")
_MAX_MESSAGE = 2000
_MAX_NOTES = 20
# These mean something to the engine, which a tool's own code must not.
_ENGINE_CODES = {
    *("sign_in", "rejected", "denied", "budget"),
    *("declined", "needs_input", "held_back", "timeout"),
}
_FEW_VALUES = 1000
# The message of a tool's cancellation, where its time was up.
TIMED_OUT = "timed out"
_CLEAN_UP_SECONDS = 0.4


async def invoke(tool: Tool, args: Args, context: ToolContext, timeout_s: float) -> Any:
    """The tool's value as JSON data. Raises `ToolError`, or `StepError` if it may have acted."""
    if len(tool.stuck.get(context.owner, ())) >= limits.STUCK_CALLS:
        message = f"{limits.STUCK_CALLS} earlier calls of {tool.name} were given up and still run"
        raise ToolError(f"{message}, so it is not called until one ends.", code="tool_stuck")
    # In a task of its own, a tool that swallows its cancellation cannot keep its step alive.
    call = asyncio.create_task(_value_of(tool, args, context))
    call.add_done_callback(lambda task: task.cancelled() or task.exception())
    cause = None
    try:
        is_in_time, _ = await asyncio.wait([call], timeout=timeout_s)
        cause = TIMED_OUT
    finally:
        if call.cancel(cause):
            await asyncio.wait([call], timeout=_CLEAN_UP_SECONDS)
    if not is_in_time:
        raise StepError(f"{tool.name} gave no result within {timeout_s:g} s.", code="timeout")
    if call.cancelled():
        raise StepError("CancelledError", code="tool_exception")
    return call.result()


async def _value_of(tool: Tool, args: Args, context: ToolContext) -> Any:
    stuck_threads.set(tool.stuck.setdefault(context.owner, set()))
    try:
        # The arguments are other steps' results, which a tool must not be able to change.
        result = await tool.run(await in_thread_if_large(args, partial(deepcopy, args)), context)
        # An async generator has done nothing until it is read.
        if isinstance(result, AsyncIterable):
            result = await drained_async(result)
        value, problems = await in_thread_if(not _is_small(result), partial(_as_data, result))
    except ToolError as error:
        code = str(error.code)
        raise ToolError(_message(error), code=None if code in _ENGINE_CODES else code) from None
    except (SignInError, asyncio.CancelledError, GeneratorExit, KeyboardInterrupt):
        raise
    except BaseException as error:
        if _log.isEnabledFor(logging.INFO):
            # As text, since the handlers of a program that embeds planfold mask nothing.
            trace = redact("".join(traceback.format_exception(error)))
            _log.info("%s raised\n%s", tool.name, trace, extra={"run_id": context.run_id})
        message = f"{type(error).__name__}: {_message(error)}".removesuffix(": ")
        raise StepError(message, code="tool_exception") from None
    # A write that returned was made, so it goes on with a note in the place of what is lost.
    if problems and tool.effect != "write":
        message = f"{tool.name} ran, but in its result {_message(problems[0])}."
        if tool.effect == "read":
            raise ToolError(message, code="bad_result")
        raise StepError(message, code="tool_exception")
    return value


def notes_of(context: ToolContext) -> list[str]:
    """What a tool has noted: masked, bounded, and each on one line."""
    notes = [" ".join(_message(note).split()) for note in dict.fromkeys(map(str, context.notes))]
    more = len(notes) - _MAX_NOTES
    return [*notes[:_MAX_NOTES], f"{more} more notes are left out."] if more > 0 else notes


def _as_data(result: Any) -> tuple[Any, list[str]]:
    value, problems = converted(result)
    return masked(value), problems


def _is_small(result: Any) -> bool:
    """Whether it is plain data that takes less time to convert than a thread does to start."""
    parts = [result]
    for part in parts:
        if type(part) in (dict, list, tuple) and len(parts) + len(part) <= _FEW_VALUES:
            parts += part.values() if isinstance(part, dict) else part
        elif not isinstance(part, str | int | float | None):
            return False
    return size_up_to(result, limits.MB) <= limits.MB


def fingerprint(tool: Tool, args: Args) -> str:
    """The same for two calls exactly when they ask the same of the same tool."""
    return digest(tool.name, essential(tool, args))


def essential(tool: Tool, args: Args) -> Args:
    """`args` in one spelling: 10.0 is 10, and an argument that has its default is left out."""
    fields = tool.parameters.get("properties", {})

    def is_default(name: str) -> bool:
        field = fields.get(name)
        has_default = isinstance(field, dict) and "default" in field
        return has_default and digest(plain(field["default"])) == digest(plain(args[name]))

    return {name: plain(args[name]) for name in args if not is_default(name)}


def shown(args: Args) -> Args:
    """`args` as plain JSON data."""
    return {name: str(value) if isinstance(value, Code) else value for name, value in args.items()}


def _message(error: BaseException | str) -> str:
    try:
        return str(shrink(redact(well_formed(str(error))), _MAX_MESSAGE))
    except Exception:
        return "its message cannot be read"
