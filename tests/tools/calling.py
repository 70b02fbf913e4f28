"""One call of a tool, by the path that a run's calls take."""

import asyncio

from planfold import ToolContext
from planfold_graphs.tools.invocation import invoke
from planfold_graphs.tools.tool import as_tool

CONTEXT = ToolContext(run_id="r1", metadata={"user_id": "ada"}, idempotency_key="once")


def called(source, **args):
    made = as_tool(source)
    return asyncio.run(invoke(made, made.checked(args), CONTEXT, 60))
