"""Starts read-only calls while a plan or a stage is still being written."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.values import to_json_value
from planfold_graphs.errors import PlanError, StepError
from planfold_graphs.execution.calls import start_early
from planfold_graphs.plan.model import Plan, Step, ToolStep
from planfold_graphs.plan.references import needs, resolve_args
from planfold_graphs.plan.validation import PlanBounds, find_issues
from planfold_graphs.plan.wire import read_steps
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.gateway import Listener
from planfold_graphs.tools.invocation import fingerprint

_OPENING = re.compile(r'\s*\{\s*"steps"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_decoder = json.JSONDecoder(strict=False)


@contextmanager
def early_start(
    context: RunContext, bounds: PlanBounds, known: Mapping[str, Any]
) -> Iterator[Listener | None]:
    """A listener for the planner's stream, unless someone is to see the steps before they run."""
    request = context.request
    if not context.config.early_start or request.approve == "plan" or request.judge == "every_step":
        yield None
        return
    listener = _PlanListener(context, bounds, known)
    try:
        yield listener
    finally:
        listener.end_of_plan()


class _PlanListener:
    def __init__(self, context: RunContext, bounds: PlanBounds, known: Mapping[str, Any]) -> None:
        self._known = known
        self._context, self._bounds, self._calls = context, bounds, context.early_calls
        self._most_calls = min(context.request.limits.max_steps, bounds.max_steps)
        self.restart()

    def restart(self) -> None:
        self._text = ""
        self._position = 0
        self._steps: list[Step] = []
        self._waiting: list[ToolStep] = []
        self._call_of: dict[str, asyncio.Task[Any]] = {}
        self._is_open = True

    def feed(self, text: str) -> None:
        self._text += text
        if not self._is_open or "}" not in text:
            return
        if not self._position:
            if not (opening := _OPENING.match(self._text)):
                self._is_open = False
                return
            self._position = opening.end()
        while self._is_open and (item := self._next_item()) is not None:
            self._take(item)
        self._start_ready()

    def end_of_plan(self) -> None:
        """Stop the calls that only a refused reply held, which would keep their slots."""
        self._is_open = False
        wanted = set(self._call_of.values())
        for key, call in list(self._calls.items()):
            if call not in wanted and call.cancel():
                del self._calls[key]

    def _next_item(self) -> Any:
        between = _BETWEEN.match(self._text, self._position)
        try:
            item, self._position = _decoder.raw_decode(self._text, between.end() if between else 0)
            return to_json_value(item)
        except (ValueError, RecursionError):
            return None

    def _take(self, item: Any) -> None:
        ids = [step.id for step in self._steps]
        try:
            [step] = read_steps([item], self._bounds.tools, [*self._known, *ids])
        except PlanError:
            self._is_open = False
            return
        self._steps.append(step)
        so_far = Plan(steps=self._steps)
        if step.id in ids or any(any(check(so_far)) for check in self._bounds.checks):
            self._is_open = False
        elif isinstance(step, ToolStep) and not step.expect:
            is_valid = not find_issues(
                [step], replace(self._bounds, known=[*self._known, *ids], checks=())
            )
            if (
                is_valid
                and self._context.journal.ledger.as_recorded(self._bounds.tools[step.tool]).effect
                == "read"
            ):
                self._waiting.append(step)

    def _start_ready(self, _: object = None) -> None:
        own = {step.id for step in self._steps}
        outputs = {name: value for name, value in self._known.items() if name not in own} | {
            step_id: call.result()
            for step_id, call in self._call_of.items()
            if call.done() and not call.cancelled() and call.exception() is None
        }
        for step in sorted(self._waiting, key=lambda step: step.priority):
            running = sum(not call.done() for call in self._calls.values())
            has_room = running < self._context.request.limits.max_parallel
            if self._is_open and has_room and all(name in outputs for name in needs(step)):
                self._waiting.remove(step)
                self._start(step, outputs)

    def _start(self, step: ToolStep, outputs: dict[str, Any]) -> None:
        context, tool = self._context, self._bounds.tools[step.tool]
        deps = [outputs[name] for name in step.depends_on]
        values = {**outputs, "params": context.request.params, "deps": deps}
        try:
            args = tool.checked(resolve_args(step.args, values, tool.code_argument))
        except StepError:
            return
        if any(rule.then != "allow" or rule.when for rule in context.config.rules.on(tool.name)):
            return  # it may be denied or need a person
        ledger, call = context.journal.ledger, fingerprint(tool, args)
        if (tried := ledger.tries.get(call)) and not ledger.tries.is_stale(tried):
            return
        if len(self._calls) < self._most_calls or call in self._calls:
            self._call_of[step.id] = start_early(context, step, tool, args)
            self._call_of[step.id].add_done_callback(self._start_ready)
