"""A run as its journal's entries add up to it."""

from planfold_graphs.contract import events
from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.fields import Artifact
from planfold_graphs.contract.run import Run, StepResult, is_top_level, prefix_of
from planfold_graphs.plan.model import Plan, Step, walk
from planfold_graphs.plan.revision import with_repair
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.ledger import Ledger


class Fold:
    """Applies entries to a run, in order."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.ledger = Ledger(run.writes)
        self._planned: set[str] = set()
        self._done: set[str] = set()

    def apply(self, entry: Entry) -> None:
        run, event = self.run, entry.event
        self.ledger.apply(entry)
        run.last_seq = event.seq
        run.usage.tool_calls += entry.data.get("tool_calls", 0)
        match event:
            case events.RunStarted() | events.RunResumed():
                run.status = "running"
            case events.RunWaiting():
                run.status = "waiting"
            case events.PlanCreated():
                self._adopt(event.plan)
            case events.PlanRevised():
                self._adopt(event.plan)
                run.replan_count = event.replan_count
            case events.ModelCalled():
                self._count(event)
            case events.InputRequired():
                fields = {name: getattr(event, name) for name in InputRequest.model_fields}
                if self.ledger.restored_at and event.step_id:  # which asks again what it had asked
                    self._withdraw_requests(event.step_id)
                run.waiting_for.append(InputRequest(**{**fields, "args": entry.whole}))
                if event.step_id:
                    step = self._step(event.step_id)
                    step.status = "waiting"
                    if event.tool and step.kind == "tool":
                        step.tool, step.args = event.tool, entry.whole
            case events.InputReceived():
                run.waiting_for = [r for r in run.waiting_for if r.request_id != event.request_id]
                if event.step_id:
                    step = self._step(event.step_id)
                    step.status = "running" if step.attempts else "pending"
            case events.WriteHeld() if not entry.data.get("is_foreseen"):
                step = self._step(event.step_id)
                step.status = "waiting"
                if step.kind == "tool":
                    step.tool, step.args = event.tool, entry.whole
            case events.ArtifactMade():
                made = Artifact(**event.model_dump(include=set(Artifact.model_fields)))
                run.artifacts = [*(one for one in run.artifacts if one.name != made.name), made]
            case events.PreviewChecking():
                self._start_over(event.step_ids)
            case events.RunFinished():
                run.status, run.stop_reason = event.status, event.stop_reason
                run.answer, run.citations, run.error = entry.whole, event.citations, event.error
                run.finished_at, run.waiting_for = event.time, []
                run.progress = 100 if event.status == "completed" else run.progress
            case _ if event.type.startswith("step."):
                self._apply_to_step(entry)

    def _apply_to_step(self, entry: Entry) -> None:
        event = entry.event
        path: str = event.step_id  # type: ignore[attr-defined]
        step = self._step(path)
        match event:
            case events.StepStarted() | events.StepRetrying():
                step.status, step.tool, step.args = "running", event.tool, entry.whole
                step.kind = getattr(event, "kind", step.kind)
                step.attempts += 1
                step.started_at = step.started_at or event.time
            case events.StepRepairing():
                step.status = "running"
                self._withdraw_requests(path)
            case events.StepPlanned():
                self._announce(event.steps, f"{path}.")
            case events.StepRepaired():
                self._announce(event.steps, prefix_of(path))
                if self.run.plan and is_top_level(path):
                    self.run.plan = Plan(steps=with_repair(self.run.plan.steps, event.steps))
            case events.StepCompleted():
                step.status, step.output, step.notes = "completed", entry.whole, event.notes
            case events.StepFailed():
                step.status, step.error = "failed", event.error
            case events.StepSkipped():
                step.status, step.reason, step.cause = "skipped", event.reason, event.cause
            case events.StepCancelled():
                step.status, step.reason = "cancelled", event.reason
        if step.is_settled:
            step.finished_at = event.time
            self._withdraw_requests(path)
            if step.ended_well and path in self._planned:
                self._done.add(path)
                self._measure()

    def _start_over(self, paths: list[str]) -> None:
        steps, again = self.run.steps, set(paths)
        for path in again & steps.keys():
            # A loop may now have other items.
            if "[" in path and path.rpartition("[")[0] in again:
                del steps[path]
            else:
                steps[path] = StepResult(kind=steps[path].kind, tool=steps[path].tool)
        self._done -= again
        self._measure()

    def _withdraw_requests(self, path: str) -> None:
        self.run.waiting_for = [r for r in self.run.waiting_for if r.step_id != path]

    def _step(self, path: str) -> StepResult:
        return self.run.steps.get(path) or self.run.steps.setdefault(path, StepResult())

    def _adopt(self, plan: Plan) -> None:
        self.run.plan = plan
        # A step that never began can be redefined, by a person's edit of the plan.
        self.run.steps = {path: s for path, s in self.run.steps.items() if s.status != "pending"}
        self._announce([s for s in plan.steps if s.id not in self.run.steps], "")
        self._planned = {s.id for s in walk(plan.steps, into_loops=False)} & self.run.steps.keys()
        self._done = {path for path in self._planned if self.run.steps[path].ended_well}
        self._measure()

    def _announce(self, steps: list[Step], prefix: str) -> None:
        for step in walk(steps, into_loops=False):
            pending = StepResult(kind=step.kind, tool=getattr(step, "tool", None))
            self.run.steps.setdefault(prefix + step.id, pending)

    def _measure(self) -> None:
        self.run.progress = min(99, 100 * len(self._done) // max(len(self._planned), 1))

    def _count(self, call: events.ModelCalled) -> None:
        usage = self.run.usage
        so_far = usage.cost_usd if usage.model_calls else 0
        usage.cost_usd = None if so_far is None or call.cost_usd is None else so_far + call.cost_usd
        usage.model_calls += 1
        usage.input_tokens += call.input_tokens
        usage.output_tokens += call.output_tokens
