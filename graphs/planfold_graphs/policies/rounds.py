"""What strategies that work in rounds share.

A resumed run goes back to the start of its round and does the round again, with the replies and
results that the journal holds. So a policy must depend on nothing but those and on its notes.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeVar

from pydantic import BaseModel

from planfold_graphs.basics.values import shrink
from planfold_graphs.contract.events import ReflectionWritten
from planfold_graphs.contract.fields import StopReason
from planfold_graphs.plan.model import Step
from planfold_graphs.plan.revision import with_fresh_ids
from planfold_graphs.plan.validation import validated
from planfold_graphs.prompts.evidence import fenced
from planfold_graphs.prompts.prompter import Prompter
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import WorkerStopping
from planfold_graphs.runtime.gateway import CallOptions
from planfold_graphs.state import RunState, Stop, Verdict
from planfold_graphs.strategy import PolicyContext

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


async def side_by_side(
    context: PolicyContext, work: Callable[[T], Awaitable[R]], items: Iterable[T]
) -> list[R]:
    """`work` on each item, in parallel. An error waits for the rest, whose calls are paid for."""
    slots = asyncio.Semaphore(context.request.limits.max_parallel)

    async def one(item: T) -> R:
        async with slots:
            if context.is_draining():
                raise WorkerStopping
            return await work(item)

    results = []
    for outcome in await asyncio.gather(*map(one, items), return_exceptions=True):
        if isinstance(outcome, BaseException):
            raise outcome
        results.append(outcome)
    return results


def checked_steps(steps: list[Step], state: RunState, context: PolicyContext) -> list[Step]:
    """Steps that a strategy built, under unused ids. The operator's checks hold for them too."""
    bounds = replace(context.bounds, known=list(state.outputs()))
    return validated(with_fresh_ids(steps, taken_ids(state, context)), bounds).steps


def taken_ids(state: RunState, context: PolicyContext) -> set[str]:
    return {*state.results, *context.history.steps}


def clipped(text: str) -> str:
    """A model's words, at a size that events and later prompts can carry."""
    return str(shrink(text.strip(), _LONGEST_REMARK))


def coming_round(state: RunState) -> int:
    """The number of the round whose steps are being written."""
    return state.rounds + 1 if state.verdict else 1


def another_round(reason: str) -> Verdict:
    return Verdict(verdict="replan", reason=reason, is_round=True)


def ending_short(reason: StopReason, message: str) -> Verdict:
    return Verdict.ending(Stop.because(reason, message))


async def reflect(
    prompter: Prompter,
    number: int,
    attempt: str,
    why: str,
    earlier: list[str],
    node_id: str | None = None,
) -> str:
    """The lesson of a failed attempt in round `number`."""
    values = {"attempt": fenced(attempt), "why": fenced(why), "lessons": earlier}
    request, key = (
        prompter.prompt("judge", "reflection", **values),
        keys.named("reflection", node_id or number),
    )
    text = clipped(await prompter.gateway.text(request, CallOptions(key=key)))
    prompter.journal.add(ReflectionWritten(round=number, text=text, node_id=node_id), key)
    return text
