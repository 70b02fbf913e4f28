"""Turning a failed attempt into a lesson for the next."""

from planfold_graphs.events import ReflectionWritten
from planfold_graphs.gateway import Asking
from planfold_graphs.policies.evidence import as_data
from planfold_graphs.policies.rounds import prompted, remark
from planfold_graphs.session import Session


async def reflect(
    session: Session,
    number: int,
    *,
    attempt: str,
    why: str,
    earlier: list[str],
    node_id: str | None = None,
) -> str:
    """The lesson of an attempt in round `number`."""
    request = prompted(
        session, "judge", "reflection", attempt=as_data(attempt), why=as_data(why), lessons=earlier
    )
    key = f"reflection/{node_id or number}"
    text = remark(await session.gateway.text(request, Asking(key=key)))
    session.journal.add(ReflectionWritten(round=number, text=text, node_id=node_id), key)
    return text
