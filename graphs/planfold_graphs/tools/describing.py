"""A tool's own sentence about a call, for the person who is asked."""

import asyncio
import copy
import inspect
import logging
from collections.abc import Callable, Collection
from inspect import Parameter
from typing import Any

from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.redaction import masked, redact
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import shrink, well_formed
from planfold_graphs.errors import ConfigError

_log = logging.getLogger("planfold.tools")
_SECONDS = 5
_LONGEST = 1000
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def check_describer(describe: Any, tool: str, arguments: Collection[str]) -> None:
    if not callable(describe):
        raise ConfigError(f"The `describe` of {tool} must be a function of its arguments.")
    for name, one in inspect.signature(describe).parameters.items():
        is_needed = one.default is one.empty and one.kind not in _VARIADIC
        if is_needed and name not in arguments:
            message = f"The `describe` of {tool} takes {name}, which is not one of its arguments."
            raise ConfigError(message + (suggest(name, arguments) or " For all, take **args."))


async def summary(describe: Callable[..., Any], args: dict[str, Any]) -> str | None:
    """None if it fails, since the arguments can still be read."""
    taken = inspect.signature(describe).parameters
    if not any(one.kind is Parameter.VAR_KEYWORD for one in taken.values()):
        args = {name: value for name, value in args.items() if name in taken}
    try:
        async with asyncio.timeout(_SECONDS):
            said = await in_thread(lambda: describe(**copy.deepcopy(args)))
            said = await said if inspect.isawaitable(said) else said
        return None if said is None else shrink(masked(well_formed(str(said))), _LONGEST)
    except Exception as error:
        _log.warning("A tool's `describe` failed: %s", redact(repr(error)))
        return None
