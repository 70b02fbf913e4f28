"""The tree that a search grows, and having a model score its nodes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel

from planfold_graphs.contract.events import SearchAdded, SearchScored, SearchSelected
from planfold_graphs.errors import ModelError, PlanError
from planfold_graphs.llm.strict import TEXT, record
from planfold_graphs.policies.rounds import clipped
from planfold_graphs.prompts.evidence import fenced
from planfold_graphs.prompts.prompter import Prompter
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.journal import Journal

_BEST_MARK = 10
_SCORE = record(reason=TEXT, score={"type": "number", "minimum": 0, "maximum": _BEST_MARK})


class Node(BaseModel):
    id: str
    parent: str | None = None
    text: str = ""
    is_final: bool = False
    step_id: str | None = None
    score: float | None = None
    reason: str = ""


N = TypeVar("N", bound=Node)


def announce(journal: Journal, node: Node) -> None:
    event = SearchAdded(
        node_id=node.id,
        parent_id=node.parent,
        text=clipped(node.text),
        is_final=node.is_final,
        step_id=node.step_id,
    )
    journal.add(event, keys.named("node", node.id))


def select(journal: Journal, number: int, nodes: list[str], *, is_final: bool = False) -> None:
    event = SearchSelected(round=number, node_ids=nodes, is_final=is_final)
    journal.add(event, keys.named("selected", number, is_final))


def set_score(journal: Journal, node: Node, score: float, reason: str) -> None:
    node.score, node.reason = score, clipped(reason)
    event = SearchScored(node_id=node.id, score=score, reason=node.reason)
    journal.add(event, keys.named("scored", node.id))


async def score_by_model(prompter: Prompter, node: Node, subject: str, shown: str) -> None:
    """`subject` is `thoughts`, `actions`, `answer` or `plan`: what `shown` holds."""
    key, values = keys.named("score", node.id), {"subject": subject, "shown": fenced(shown)}
    said: dict[str, Any] = {"score": 0, "reason": "The model gave no usable score."}
    with unless_unusable():
        said = await prompter.ask("judge", "score", key, _SCORE, **values)
    set_score(prompter.journal, node, said["score"] / _BEST_MARK, said["reason"])


@contextmanager
def unless_unusable(*, is_vital: bool = False) -> Iterator[None]:
    """A reply that makes no sense costs a search one node, and not the run."""
    try:
        yield
    except (ModelError, PlanError) as error:
        if is_vital or error.code not in ("unusable_reply", "invalid_plan"):
            raise


def best_first(nodes: list[N]) -> list[N]:
    """Of nodes that tie, the one that was proposed first stays first."""
    return sorted(nodes, key=lambda node: -(node.score or 0))
