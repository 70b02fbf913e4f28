"""What strategies that work in rounds share.

A resumed run goes back to the start of its round and does the round again, with the replies and
results that the journal holds. So a policy must depend on nothing but those and on its notes.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from pydantic import BaseModel

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.fields import StopReason
from planfold_graphs.llm.model import ModelRequest, Role
from planfold_graphs.plan.model import Step
from planfold_graphs.plan.revision import with_fresh_ids
from planfold_graphs.plan.validation import validated
from planfold_graphs.policies.background import background
from planfold_graphs.prompts import conversation
from planfold_graphs.runtime.context import RunContext, WorkerStopping
from planfold_graphs.runtime.gateway import Asking
from planfold_graphs.state import RunState, Stop, Verdict

N = TypeVar("N", bound=BaseModel)
T = TypeVar("T")
R = TypeVar("R")

_LONGEST_REMARK = 2_000


@contextmanager
def notes(state: RunState, kind: type[N]) -> Iterator[N]:
    """The strategy's notes as a typed object. Changes to it are kept, after an error too."""
    kept = kind.model_validate(state.notes)
    try:
        yield kept
    finally:
        state.notes = kept.model_dump(mode="json", exclude_defaults=True)


def prompted(session: RunContext, role: Role, purpose: str, **values: Any) -> ModelRequest:
    """A request from the prompt named `purpose`, which sees the goal and its background."""
    given = {"goal": session.request.goal, "background": background(session), **values}
    return ModelRequest(role=role, purpose=purpose, messages=conversation(purpose, **given))


async def ask(session: RunContext, request: ModelRequest, key: str, schema: Schema) -> Any:
    """A reply that satisfies `schema`. `key` names the call within the run."""
    return await session.gateway.data(request, Asking(key=key), request.purpose, schema)


async def side_by_side(
    session: RunContext, work: Callable[[T], Awaitable[R]], items: Iterable[T]
) -> list[R]:
    """`work` on each item, in parallel. An error waits for the rest, whose calls are paid for."""
    slots = asyncio.Semaphore(session.limits.max_parallel)

    async def one(item: T) -> R:
        async with slots:
            if session.is_draining:
                raise WorkerStopping
            return await work(item)

    results = []
    for outcome in await asyncio.gather(*map(one, items), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


def admitted(steps: list[Step], state: RunState, session: RunContext) -> list[Step]:
    """Steps that a strategy built, under unused ids. The operator's checks hold for them too."""
    bounds = replace(session.bounds, known=list(state.outputs()))
    return validated(with_fresh_ids(steps, state.results), bounds).steps


def remark(text: str) -> str:
    """A model's words, at a size that events and later prompts can carry."""
    return str(shrink(text.strip(), _LONGEST_REMARK))


def coming_round(state: RunState) -> int:
    """The number of the round whose steps are being written."""
    return state.rounds + 1 if state.verdict else 1


def another_round(reason: str) -> Verdict:
    return Verdict(verdict="replan", reason=reason, is_round=True)


def ending_short(reason: StopReason, message: str) -> Verdict:
    return Verdict(verdict="finish", reason=message, stop=Stop.because(reason, message))
