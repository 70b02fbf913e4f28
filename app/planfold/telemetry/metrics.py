"""Prometheus metrics. Every label's values come from the operator's settings or from planfold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
    start_http_server,
)

from planfold.endings import step_state
from planfold_graphs.contract import events
from planfold_graphs.errors import ConfigError
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 640)


class Metrics:
    def __init__(
        self,
        *,
        runs_in_hand: Callable[[], int],
        open_streams: Callable[[], int],
        is_writable: Callable[[], bool],
    ) -> None:
        registry = self._registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, what: str, *labels: str) -> Counter:
            return Counter(name, what, labels, "planfold", registry=registry)

        def seconds(name: str, what: str, *labels: str) -> Histogram:
            return Histogram(name, what, labels, "planfold", registry=registry, buckets=_SECONDS)

        for name, what, read in (
            ("worker_runs", "Runs at work in this process.", runs_in_hand),
            ("open_streams", "Callers that follow a run through this process.", open_streams),
            ("store_writable", "1 if the last attempt to write reached the store.", is_writable),
        ):
            Gauge(name, what, (), "planfold", registry=registry).set_function(read)
        self._started = counter("runs_started", "Runs begun.", "strategy")
        self._finished = counter("runs_finished", "Runs ended.", "status", "stop_reason")
        self._recovered = counter("runs_recovered", "Runs taken up after a crash or a drain.")
        self._queue_seconds = seconds("queue_seconds", "From a run's request to its start.")
        self._run_seconds = seconds("run_seconds", "A run's time at work.", "strategy")
        self._steps = counter("steps", "Steps ended.", "kind", "tool", "status")
        self._step_seconds = seconds("step_seconds", "A step's time, with retries.", "kind", "tool")
        self._asked = counter("input_requests", "Requests put to people.", "kind")
        self._calls = counter("model_calls", "Calls to models.", "model", "role", "outcome")
        self._call_seconds = seconds("model_call_seconds", "A model call's time.", "model", "role")
        self._tokens = counter("model_tokens", "Tokens used.", "model", "direction")
        self._cost = counter("model_cost_usd", "Cost, where the price is known.", "model")

    def observe(self, context: RunContext, batch: list[Entry]) -> None:
        journal, run = context.journal, context.journal.run
        for event in (entry.event for entry in batch):
            match event:
                case events.RunStarted():
                    self._started.labels(run.strategy).inc()
                    self._queue_seconds.observe((event.time - run.created_at).total_seconds())
                case events.RunResumed():
                    self._recovered.inc(journal.entries[event.seq - 2].event.type != "run.waiting")
                case events.RunFinished():
                    self._finished.labels(event.status, event.stop_reason).inc()
                    self._run_seconds.labels(run.strategy).observe(journal.active_seconds)
                case events.StepCompleted() | events.StepFailed() | events.StepCancelled():
                    step = run.steps[event.step_id]
                    labels = (
                        step.kind,
                        step.tool
                        if step.tool in context.config.tools_with(context.request.memory)
                        else "",
                    )
                    self._steps.labels(*labels, step_state(step)).inc()
                    if step.started_at:
                        took = event.time - step.started_at
                        self._step_seconds.labels(*labels).observe(took.total_seconds())
                case events.InputRequired():
                    self._asked.labels(event.kind).inc()
                case events.ModelCalled():
                    self._count(event)

    def exposition(
        self,
        counts: Mapping[str, int],
        backlogs: Sequence[Mapping[str, int]],
        failing_schedules: int | None,
    ) -> bytes:
        """The page that Prometheus reads. From the store: runs by status, deliveries by state."""
        shared = CollectorRegistry()
        what = "Runs in the store that have not ended."
        gauge = Gauge("runs", what, ["status"], "planfold", registry=shared)
        for status, count in counts.items():
            gauge.labels(status).set(count)
        what = "Events that a webhook, numbered as in the settings, has not taken."
        gauge = Gauge("webhook_deliveries", what, ["webhook", "state"], "planfold", registry=shared)
        for number, backlog in enumerate(backlogs, 1):
            for state, count in backlog.items():
                gauge.labels(number, state).set(count)
        if failing_schedules is not None:
            what = "Schedules whose last due time could not start its run."
            Gauge("schedules_failing", what, (), "planfold", registry=shared).set(failing_schedules)
        return generate_latest(self._registry) + generate_latest(shared)

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        """Serve the metrics by themselves, as a process without the API must."""
        try:
            server, _ = start_http_server(port, host, self._registry)
        except OSError as error:
            message = f"Cannot serve metrics on {host}:{port}: {error.strerror}."
            raise ConfigError(f"{message} Check `host` and `metrics_port`.") from None
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()

    def _count(self, call: events.ModelCalled) -> None:
        self._calls.labels(call.model, call.role, call.error.code if call.error else "ok").inc()
        self._call_seconds.labels(call.model, call.role).observe(call.seconds)
        self._tokens.labels(call.model, "input").inc(max(call.input_tokens, 0))
        self._tokens.labels(call.model, "output").inc(max(call.output_tokens, 0))
        if call.cost_usd is not None:
            self._cost.labels(call.model).inc(max(call.cost_usd, 0))
