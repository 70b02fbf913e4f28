"""BabyAGI, a task queue: execute the first task, create tasks from its result, reprioritise."""

from typing import Any

from pydantic import BaseModel, Field

from planfold_graphs.contract.events import QueuedTask, QueueUpdated
from planfold_graphs.llm.strict import TEXT, array, record
from planfold_graphs.plan.model import Step
from planfold_graphs.policies import answering
from planfold_graphs.policies.acting import actor
from planfold_graphs.policies.judging import setback
from planfold_graphs.policies.rounds import (
    admitted,
    another_round,
    ask,
    coming_round,
    ending_short,
    notes,
    prompted,
    remark,
)
from planfold_graphs.policies.search import unless_unusable
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence
from planfold_graphs.prompts.toolbox import toolbox
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Options, Strategy

_YES_OR_NO = {"type": "boolean"}
_TASKS = array(record(task=TEXT, needs_tools=_YES_OR_NO))
_REVIEW = record(reason=TEXT, is_met=_YES_OR_NO, tasks=_TASKS)
_ORDER = record(order=array({"type": "integer"}))


class BabyAgiOptions(Options):
    max_queue: int = Field(8, ge=1, le=100, description="Tasks that may wait at one time.")
    max_turns: int = Field(6, ge=1, le=1000, description="Model calls in one task.")


class Task(BaseModel):
    id: str
    text: str
    needs_tools: bool


class Board(BaseModel):
    queue: list[Task] = []
    # Done, failed or at work.
    taken: list[Task] = []


async def begin(state: RunState, session: RunContext) -> list[Step]:
    with notes(state, Board) as board:
        said = await _create(board, state, session, "first_tasks")
        _enqueue(board, said["tasks"], session)
        return _take_first(board, state, session)


async def review(state: RunState, session: RunContext) -> Verdict:
    if not state.plan.steps and state.objection is None:
        return Verdict(verdict="finish", reason="The goal needs no tasks.")
    with notes(state, Board) as board:
        said = await _create(board, state, session, state.key("tasks"))
        failure, reason = setback(state), remark(said["reason"])
        if said["is_met"] and not failure and state.objection is None:
            return Verdict(verdict="finish", reason=reason)
        _enqueue(board, said["tasks"], session)
        if board.queue:
            return another_round(reason)
        if failure:
            return Verdict(verdict="finish", reason=failure.error.message, stop=failure)
        lack = f"The answer lacks evidence: {state.objection}" if state.objection else reason
        return ending_short("no_progress", f"No new task is left. {lack}")


async def reprioritise(state: RunState, session: RunContext) -> list[Step]:
    with notes(state, Board) as board:
        order: list[int] = []
        if len(board.queue) > 1:
            shown = evidence(state.plan.steps, state.results).text
            request = prompted(session, "planner", "priorities", queue=board.queue, evidence=shown)
            with unless_unusable():
                order = (await ask(session, request, f"order/{state.rounds}", _ORDER))["order"]
        # A task that the model left out goes last, and is not lost.
        waiting = dict(enumerate(board.queue, 1))
        board.queue = [waiting[n] for n in dict.fromkeys([*order, *waiting]) if n in waiting]
        return _take_first(board, state, session)


async def _create(board: Board, state: RunState, session: RunContext, key: str) -> Any:
    is_first = not (state.results or state.objection)
    request = prompted(
        session,
        "planner",
        "tasks",
        is_first=is_first,
        board=board,
        tools=(await toolbox(session.tools, str(session.request.goal))).listing,
        evidence=evidence(state.plan.steps, state.results, focus=state.results).text,
        objection=state.objection,
    )
    return await ask(session, request, key, record(tasks=_TASKS) if is_first else _REVIEW)


def _enqueue(board: Board, created: list[dict[str, Any]], session: RunContext) -> None:
    seen = {"", *(_gist(task.text) for task in (*board.taken, *board.queue))}
    for one in created:
        text = remark(one["task"])
        if _gist(text) not in seen and len(board.queue) < session.options.max_queue:
            seen.add(_gist(text))
            name = f"task{len(board.taken) + len(board.queue) + 1}"
            board.queue.append(Task(id=name, text=text, needs_tools=one["needs_tools"]))


def _gist(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!? ")


def _take_first(board: Board, state: RunState, session: RunContext) -> list[Step]:
    number = coming_round(state)
    tasks = [QueuedTask(step_id=task.id, text=task.text) for task in board.queue]
    session.journal.add(QueueUpdated(round=number, tasks=tasks), f"queue/{number}")
    if not board.queue:
        return []
    board.taken.append(task := board.queue.pop(0))
    step = actor(
        session,
        task.id,
        render("task", task=task.text, goal=session.request.goal),
        title=task.text,
        tools=session.tools if task.needs_tools else (),
        max_turns=session.options.max_turns,
        after=[step.id for step in state.plan.steps if step.id in state.outputs()],
    )
    return admitted([step], state, session)


STRATEGY = Strategy(
    name="babyagi",
    description="A task queue: do the first task, create tasks from its result, reprioritise.",
    options=BabyAgiOptions,
    plan=begin,
    judge=review,
    revise=reprioritise,
    answer=answering.from_evidence,
    limits={"max_rounds": 8, "max_model_calls": 80},
)
