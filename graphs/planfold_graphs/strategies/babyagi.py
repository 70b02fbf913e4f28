"""BabyAGI, a task queue: execute the first task, create tasks from its result, reprioritise."""

from typing import Any

from pydantic import BaseModel, Field

from planfold_graphs.contract.events import QueuedTask, QueueUpdated
from planfold_graphs.llm.strict import TEXT, array, record
from planfold_graphs.plan.model import Step
from planfold_graphs.plan.revision import unused_id
from planfold_graphs.policies import answering, rounds
from planfold_graphs.policies.acting import acting_step
from planfold_graphs.policies.judging import worst_failure
from planfold_graphs.policies.search import unless_unusable
from planfold_graphs.prompts import render
from planfold_graphs.prompts.evidence import evidence
from planfold_graphs.runtime import keys
from planfold_graphs.state import RunState, Verdict
from planfold_graphs.strategy import Options, PolicyContext, Strategy

_YES_OR_NO = {"type": "boolean"}
_TASKS = array(record(task=TEXT, needs_tools=_YES_OR_NO))
_REVIEW = record(reason=TEXT, is_met=_YES_OR_NO, tasks=_TASKS)
_ORDER = record(order=array({"type": "integer"}))


class BabyAgiOptions(Options):
    max_queue: int = Field(8, ge=1, le=100, description="Tasks that may wait at one time.")
    max_turns: int = Field(6, ge=1, le=1000, description="Model calls in one task.")


Context = PolicyContext[BabyAgiOptions]


class Task(BaseModel):
    id: str
    text: str
    needs_tools: bool


class Board(BaseModel):
    queue: list[Task] = []
    # Done, failed or at work.
    taken: list[Task] = []


async def begin(state: RunState, context: Context) -> list[Step]:
    with rounds.notes(state, Board) as board:
        said = await _create(board, state, context, "first_tasks")
        _enqueue(board, said["tasks"], context)
        return _take_first(board, state, context)


async def review(state: RunState, context: Context) -> Verdict:
    if not state.plan.steps and state.missing_evidence is None:
        return Verdict(verdict="finish", reason="The goal needs no tasks.")
    with rounds.notes(state, Board) as board:
        said = await _create(board, state, context, keys.at(state, "tasks"))
        failure, reason = worst_failure(state), rounds.clipped(said["reason"])
        if said["is_met"] and not failure and state.missing_evidence is None:
            return Verdict(verdict="finish", reason=reason)
        _enqueue(board, said["tasks"], context)
        if board.queue:
            return rounds.another_round(reason)
        if failure:
            return Verdict.ending(failure)
        lack = (
            f"The answer lacks evidence: {state.missing_evidence}"
            if state.missing_evidence
            else reason
        )
        return rounds.ending_short("no_progress", f"No new task is left. {lack}")


async def reprioritise(state: RunState, context: Context) -> list[Step]:
    with rounds.notes(state, Board) as board:
        order: list[int] = []
        if len(board.queue) > 1:
            shown = evidence(state.plan.steps, state.results).text
            key, values = (
                keys.named("order", state.rounds),
                {"queue": board.queue, "evidence": shown},
            )
            with unless_unusable():
                order = (await context.ask("planner", "priorities", key, _ORDER, **values))["order"]
        # A task that the model left out goes last, and is not lost.
        waiting = dict(enumerate(board.queue, 1))
        board.queue = [waiting[n] for n in dict.fromkeys([*order, *waiting]) if n in waiting]
        return _take_first(board, state, context)


async def _create(board: Board, state: RunState, context: Context, key: str) -> Any:
    is_first = not (state.results or state.missing_evidence)
    return await context.ask(
        "planner",
        "tasks",
        key,
        record(tasks=_TASKS) if is_first else _REVIEW,
        is_first=is_first,
        board=board,
        tools=await context.tool_listing(),
        evidence=evidence(state.plan.steps, state.results, focus=state.results).text,
        missing_evidence=state.missing_evidence,
    )


def _enqueue(board: Board, created: list[dict[str, Any]], context: Context) -> None:
    seen = {"", *(_gist(task.text) for task in (*board.taken, *board.queue))}
    for one in created:
        text = rounds.clipped(one["task"])
        if _gist(text) not in seen and len(board.queue) < context.options.max_queue:
            seen.add(_gist(text))
            name = unused_id(
                f"task{len(board.taken) + len(board.queue) + 1}", context.history.steps
            )
            board.queue.append(Task(id=name, text=text, needs_tools=one["needs_tools"]))


def _gist(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!? ")


def _take_first(board: Board, state: RunState, context: Context) -> list[Step]:
    number = rounds.coming_round(state)
    tasks = [QueuedTask(step_id=task.id, text=task.text) for task in board.queue]
    context.journal.add(QueueUpdated(round=number, tasks=tasks), keys.named("queue", number))
    if not board.queue:
        return []
    board.taken.append(task := board.queue.pop(0))
    step = acting_step(
        context,
        task.id,
        render("task", task=task.text, goal=context.request.goal),
        title=task.text,
        tools=context.tools if task.needs_tools else (),
        max_turns=context.options.max_turns,
        after=[step.id for step in state.plan.steps if step.id in state.outputs()],
    )
    return rounds.checked_steps([step], state, context)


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
