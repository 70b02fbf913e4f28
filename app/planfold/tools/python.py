"""The `python` tool: code runs in a Monty subprocess with no files, network or environment."""

import ast
import json
import re
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from planfold_graphs.errors import ToolError
from planfold_graphs.tools.code import Code
from planfold_graphs.tools.tool import tool

if TYPE_CHECKING:
    from pydantic_monty import MontyError, ResourceLimits

MAX_SECONDS = 10.0
MAX_MEMORY = 256 * 2**20
MAX_OUTPUT = 10 * 2**20

_FENCE = re.compile(r"\s*```\w*[ \t]*\r?\n(.*?)```\s*", re.DOTALL)

# The result is encoded inside the sandbox, under its limits: a few shared lists can stand for
# terabytes of JSON. Defaults capture the built-ins before the code can rebind their names.
_PRELUDE = f"""
import json as __json__

def __plain__(value, type=type, float=float, str=str):
    if type(value).__name__ == "Decimal":
        return float(value)
    if type(value).__name__ == "datetime":
        return value.isoformat()
    try:
        return [*value]
    except TypeError:
        return str(value)

def __encode__(value, len=len):
    text = __json__.dumps(value, default=__plain__)
    if len(text) > {MAX_OUTPUT}:
        raise ValueError("the result is over {MAX_OUTPUT >> 20} MB of JSON; return less")
    return text
"""


async def _python(code: str) -> Any:
    """Run Python and return its last expression. Has math, statistics, decimal, datetime, re,
    json, collections, itertools. No numpy, pandas, yield, files or network."""
    from pydantic_monty import AsyncMonty, CollectString, MontyError

    source, variables = _prepare(Code.of(code))
    printed = CollectString(MAX_OUTPUT)
    limits: ResourceLimits = {
        "max_feed_duration_secs": MAX_SECONDS,
        "max_total_sleep_secs": MAX_SECONDS,
        "max_memory": MAX_MEMORY,
    }
    # A worker starts in milliseconds, so each call has its own and shares nothing.
    async with AsyncMonty(max_processes=1) as pool, pool.checkout(limits=limits) as session:
        try:
            await session.feed_run(_PRELUDE)
            encoded = await session.feed_run(source, inputs=variables, print_callback=printed)
        except MontyError as error:
            raise ToolError(_explain(error)) from None
    result = None if encoded is None else json.loads(encoded)
    return printed.output.rstrip("\n") if result is None and printed.output else result


def _prepare(code: Code) -> tuple[str, dict[str, Any]]:
    """Source whose last expression is encoded as JSON, and the variables that it needs."""
    fenced = _FENCE.fullmatch(code.source)
    bare = Code(textwrap.dedent(fenced[1] if fenced else code.source), code.values)
    try:
        tree, variables = bare.parse_python()
        if tree.body and isinstance(last := tree.body[-1], ast.Expr):
            last.value = ast.Call(ast.Name("__encode__", ast.Load()), [last.value], [])
        return ast.unparse(tree), variables
    except SyntaxError as error:
        raise ToolError(f"SyntaxError on line {error.lineno or 1}: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise ToolError(f"The code cannot be parsed: {error}") from None


def _explain(error: "MontyError") -> str:
    from pydantic_monty import MontyCrashedError, MontyRuntimeError

    if isinstance(error, MontyCrashedError):
        return "The code was stopped: it went over the sandbox's time or memory limit."
    message = str(error)[:1000]
    if not isinstance(error, MontyRuntimeError):
        return message
    # Line numbers are those of the rewritten source, so the line itself is shown.
    lines = [f.source_line.strip() for f in error.traceback() if f.source_line]
    own = [line for line in lines if line not in _PRELUDE]
    if not own:
        return message
    line = re.sub(r"^__encode__\((.*)\)$", r"\1", own[-1])
    return f"{message}\nin: {line[:200]}"


python = replace(tool(_python, name="python"), code_argument="code")
