"""Turning a failed attempt into a lesson for the next."""

from planfold_graphs.contract.events import ReflectionWritten
from planfold_graphs.policies.rounds import prompted, remark
from planfold_graphs.prompts.evidence import fenced
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.gateway import Asking


async def reflect(
    session: RunContext,
    number: int,
    *,
    attempt: str,
    why: str,
    earlier: list[str],
    node_id: str | None = None,
) -> str:
    """The lesson of an attempt in round `number`."""
    request = prompted(
        session, "judge", "reflection", attempt=fenced(attempt), why=fenced(why), lessons=earlier
    )
    key = f"reflection/{node_id or number}"
    text = remark(await session.gateway.text(request, Asking(key=key)))
    session.journal.add(ReflectionWritten(round=number, text=text, node_id=node_id), key)
    return text
