"""Starts read-only calls while the first plan is still being written."""

import asyncio
import json
import re
from dataclasses import replace
from typing import Any

from planfold_graphs.basics.values import to_json_value
from planfold_graphs.errors import PlanError, StepError
from planfold_graphs.plan.model import Plan, Step, ToolStep
from planfold_graphs.plan.references import needs, resolve_args
from planfold_graphs.plan.validation import PlanBounds, find_issues
from planfold_graphs.plan.wire import read_steps
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.tools.invocation import fingerprint, invoke

_OPENING = re.compile(r'\s*\{\s*"steps"\s*:\s*\[')
_BETWEEN = re.compile(r"[\s,]*")
_decoder = json.JSONDecoder(strict=False)


class EarlyCalls:
    """Listens to the planner's stream. The executor adopts the calls that the plan holds."""

    def __init__(self, session: RunContext, bounds: PlanBounds) -> None:
        self._session, self._bounds = session, bounds
        self._calls: dict[str, asyncio.Task[Any]] = {}
        self._most_calls = min(session.limits.max_steps, bounds.max_steps)
        self.restart()

    @staticmethod
    def are_allowed(session: RunContext) -> bool:
        request = session.request
        wants_review = request.approve == "plan" or request.judge == "every_step"
        return session.engine.early_start and not wants_review

    @property
    def running(self) -> list["asyncio.Task[Any]"]:
        return [call for call in self._calls.values() if not call.done()]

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
                self.close()
                return
            self._position = opening.end()
        while self._is_open and (item := self._next_item()) is not None:
            self._take(item)
        self._start_ready()

    def close(self) -> None:
        """Start nothing more. Calls in flight go on."""
        self._is_open = False

    def end_of_plan(self) -> None:
        """Also stop the calls that only a refused reply held, which would keep their slots."""
        self.close()
        wanted = set(self._call_of.values())
        for key, call in list(self._calls.items()):
            if call not in wanted and call.cancel():
                del self._calls[key]

    def adopt(self, call: str) -> "asyncio.Task[Any] | None":
        """The early call with this fingerprint, unless something was changed since it began."""
        changes = self._session.journal.last_call.keys() - {"read"}
        return None if changes else self._calls.pop(call, None)

    def discard(self) -> None:
        self.close()
        for call in self.running:
            call.cancel()
        self._calls.clear()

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
            [step] = read_steps([item], self._bounds.tools, ids)
        except PlanError:
            self.close()
            return
        self._steps.append(step)
        so_far = Plan(steps=self._steps)
        if step.id in ids or any(any(check(so_far)) for check in self._bounds.checks):
            self.close()
        elif isinstance(step, ToolStep) and not step.expect:
            is_valid = not find_issues([step], replace(self._bounds, known=ids, checks=()))
            if is_valid and self._bounds.tools[step.tool].effect == "read":
                self._waiting.append(step)

    def _start_ready(self, _: object = None) -> None:
        outputs = {
            step_id: call.result()
            for step_id, call in self._call_of.items()
            if call.done() and not call.cancelled() and call.exception() is None
        }
        for step in sorted(self._waiting, key=lambda step: step.priority):
            has_room = len(self.running) < self._session.limits.max_parallel
            if self._is_open and has_room and all(name in outputs for name in needs(step)):
                self._waiting.remove(step)
                self._start(step, outputs)

    def _start(self, step: ToolStep, outputs: dict[str, Any]) -> None:
        session, tool = self._session, self._bounds.tools[step.tool]
        deps = [outputs[name] for name in step.depends_on]
        values = {**outputs, "params": session.request.params, "deps": deps}
        try:
            args = tool.checked(resolve_args(step.args, values, tool.code_argument))
        except StepError:
            return
        call = fingerprint(tool, args)
        if call not in self._calls:
            if len(self._calls) >= self._most_calls:
                return
            context = session.tool_context(step.id, f"{step.id}/{call}")
            timeout_s = step.timeout_s or session.engine.tool_timeout_s
            self._calls[call] = asyncio.create_task(invoke(tool, args, context, timeout_s))
            # An outcome that nobody adopts must not be reported as a lost exception.
            self._calls[call].add_done_callback(lambda task: task.cancelled() or task.exception())
            session.journal.unlisted_calls += 1
        self._call_of[step.id] = self._calls[call]
        self._calls[call].add_done_callback(self._start_ready)
