"""OpenTelemetry spans for runs, steps, tool calls and model calls, by the GenAI conventions.

A span is sent when its end is stored, and its id is derived from the run's. So a run is one
trace, however many workers it has had and however long it has waited.
"""

import re
import threading
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Any

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator
from opentelemetry.sdk.trace.sampling import Decision
from opentelemetry.trace import (
    NonRecordingSpan,
    SpanContext,
    SpanKind,
    StatusCode,
    TraceFlags,
    set_span_in_context,
)

from planfold.endings import is_failure, step_state
from planfold_graphs.basics.values import digest
from planfold_graphs.contract import events
from planfold_graphs.contract.run import Run
from planfold_graphs.runtime import keys
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry

_ROOT = ""
# Where the conventions name a provider otherwise than the price list does.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gen_ai",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}


class _GivenIds(IdGenerator, threading.local):
    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        return self.span_id


class Spans:
    """The standard OTEL_ variables set the endpoint, the headers, the sampler and the resource."""

    def __init__(self) -> None:
        self._ids = _GivenIds()
        named = Resource.create({"service.name": "planfold"}).merge(OTELResourceDetector().detect())
        # Not the global provider, which belongs to the program that planfold may be a part of.
        self._provider = TracerProvider(resource=named, id_generator=self._ids)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("planfold", version("planfold"))

    def observe(self, context: RunContext, batch: list[Entry]) -> None:
        run = context.journal.run
        for entry in batch:
            match event := entry.event:
                case events.RunFinished():
                    about = _operation("invoke_agent", "agent.name", "planfold") | {
                        "planfold.strategy": run.strategy,
                        "planfold.status": event.status,
                        "planfold.stop_reason": event.stop_reason,
                    }
                    self._send(event, _ROOT, None, run.created_at, about)
                case events.StepCompleted() | events.StepFailed() | events.StepCancelled():
                    path, step = event.step_id, run.steps[event.step_id]
                    about = _tool(step.tool) if step.tool else {"name": f"step {step.kind}"}
                    about["planfold.status"] = step_state(step)
                    outer = re.sub(r"(\[\d+\])*\.?[^.]*$", "", path) if "." in path else _ROOT
                    self._send(event, path, _known(run, outer), step.started_at, about)
                case events.ToolReturned():
                    called = context.journal.find(keys.first_attempt_of(str(entry.key)))
                    began = called.event.time if called else None
                    parent = _known(run, event.step_id)
                    self._send(event, event.seq, parent, began, _tool(event.tool))
                case events.ModelCalled():
                    about = _operation("chat", "request.model", event.model) | {
                        "gen_ai.provider.name": _provider(context, event.role),
                        "gen_ai.usage.input_tokens": event.input_tokens,
                        "gen_ai.usage.output_tokens": event.output_tokens,
                        "planfold.role": event.role,
                        "planfold.purpose": event.purpose,
                    }
                    began = event.time - timedelta(seconds=event.seconds)
                    self._send(event, event.seq, _known(run, event.step_id), began, about)

    def _send(
        self,
        end: events.Event,
        place: str | int,
        parent: str | None,
        began: datetime | None,
        about: dict[str, Any],
    ) -> None:
        """`place` names the span within its run, and `parent` is another span's place."""
        name, trace_id = about.pop("name"), int(digest(end.run_id), 16)
        self._ids.trace_id, self._ids.span_id = trace_id, _span_id(end.run_id, place)
        context = Context()
        if parent is not None:
            # The root comes last, but what the sampler will say of it is known already.
            verdict = self._provider.sampler.should_sample(context, trace_id, name).decision
            is_kept = verdict is Decision.RECORD_AND_SAMPLE
            flags = TraceFlags(TraceFlags.SAMPLED if is_kept else TraceFlags.DEFAULT)
            above = SpanContext(trace_id, _span_id(end.run_id, parent), False, flags)
            context = set_span_in_context(NonRecordingSpan(above), context)
        about["planfold.run.id"] = end.run_id
        if step_id := getattr(end, "step_id", None):
            about["planfold.step.id"] = step_id
        kind = SpanKind.CLIENT if isinstance(end, events.ModelCalled) else SpanKind.INTERNAL
        span = self._tracer.start_span(name, context, kind, about, (), _nanos(began or end.time))
        if (error := getattr(end, "error", None)) and is_failure(error):
            span.set_attribute("error.type", error.code)
            span.set_status(StatusCode.ERROR)
        span.end(_nanos(end.time))


def _operation(name: str, attribute: str, subject: str) -> dict[str, Any]:
    about = {"gen_ai.operation.name": name, f"gen_ai.{attribute}": subject}
    return {"name": f"{name} {subject}", **about}


def _provider(context: RunContext, role: Any) -> str:
    name = getattr(context.config.models.get(role), "provider", "unknown")
    return _PROVIDERS.get(name, name)


def _tool(name: str) -> dict[str, Any]:
    return _operation("execute_tool", "tool.name", name)


def _known(run: Run, path: str | None) -> str:
    return path if path and path in run.steps else _ROOT


def _span_id(run_id: str, place: str | int) -> int:
    return int(digest(run_id, place)[:16], 16)


def _nanos(time: datetime) -> int:
    return round(time.timestamp() * 1e6) * 1000
