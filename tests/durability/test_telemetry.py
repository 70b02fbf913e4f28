"""Metrics, spans and LangSmith traces, as a collector on loopback receives them."""

import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from planfold import Agent
from tests.durability.forks import forked
from tests.durability.scene import TOOLS, client_of, decide, ready, run_when, start, step
from tests.support.model_server import Call, HttpError, ModelServer
from tests.support.refunds import handing_back
from tests.support.service import model_variables, serving, until

GOAL = {"goal": "See to a-private-matter."}
PLAN = {
    "steps": [
        {"id": "each", "kind": "loop", "over": [1], "steps": [step("inner")]},
        {"id": "clerk", "kind": "agent", "goal": "Pay.", "tools": ["pay"], "depends_on": ["each"]},
    ]
}


@pytest.fixture
def model():
    turns = [Call("pay", {"name": "a-private-matter"}), "Paid."]
    with ModelServer(plan=PLAN, agent=turns, answer=[HttpError(503), "Done."]) as server:
        yield server


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers.get("content-length", 0))))
            is_json = self.path != "/v1/traces"
            self.send_response(200)
            self.send_header("content-length", str(2 * is_json))
            self.end_headers()
            self.wfile.write(b"{}" * is_json)

        do_GET = do_PATCH = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def approve_and_finish(client, run_id):
    (asked,) = run_when(client, run_id, "waiting")["waiting_for"]
    decide(client, run_id, asked, "approve")
    return run_when(client, run_id, "completed")


def test_metrics_count_what_a_run_did(model):
    def samples():
        families = text_string_to_metric_families(client.get("/metrics").text)
        return {
            " ".join(
                [s.name.removeprefix("planfold_"), *map(s.labels.get, sorted(s.labels))]
            ): s.value
            for family in families
            for s in family.samples
        }

    with serving(model, [TOOLS]) as client:
        run_id = start(client, GOAL)
        run_when(client, run_id, "waiting")
        assert samples()["runs waiting"] == 1
        usage = approve_and_finish(client, run_id)["usage"]
        until(lambda: "runs_finished_total completed answered" in samples())
        expected = {
            "runs waiting": 0,
            "runs_started_total plan_execute": 1,
            "runs_recovered_total": 0,
            "run_seconds_count plan_execute": 1,
            "steps_total tool completed look": 1,
            "input_requests_total tool": 1,
            "model_calls_total scripted ok executor": 2,
            "model_tokens_total input scripted": usage["input_tokens"],
        }
        assert {name: samples().get(name) for name in expected} == expected


def spans_at(collector):
    requests = map(ExportTraceServiceRequest.FromString, list(collector.bodies))
    scopes = [s for r in requests for found in r.resource_spans for s in found.scope_spans]
    return [span for scope in scopes for span in scope.spans]


def test_a_step_that_declines_is_no_failure_in_metrics_spans_or_the_log(collector):
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    with (
        ModelServer(**handing_back("declined")) as model,
        forked(
            "serve", "--port", "0", "--tools", TOOLS, **variables, **model_variables(model)
        ) as service,
    ):
        start(client_of(service), GOAL)
        until(lambda: "invoke_agent planfold" in [span.name for span in spans_at(collector)])
        until(lambda: "run.finished" in service.log.read_text())
        metrics = client_of(service).get("/metrics").text

    assert 'steps_total{kind="agent",status="declined",tool=""} 1' in metrics
    assert 'runs_finished_total{status="partial",stop_reason="declined"} 1' in metrics
    spans = {span.name: span for span in spans_at(collector)}
    about = {pair.key: pair.value.string_value for pair in spans["step agent"].attributes}
    assert about["planfold.status"] == "declined"
    assert not any(span.status.code for span in spans.values())
    (line,) = (json.loads(s) for s in service.log.read_text().splitlines() if "step.failed" in s)
    assert (line["level"], line["status"], line.get("error")) == ("info", "declined", None)


def test_a_run_is_one_trace_across_two_processes(model, collector):
    spans = partial(spans_at, collector)
    variables = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url, "OTEL_BSP_SCHEDULE_DELAY": "50"}
    variables |= model_variables(model)
    with forked("serve", "--port", "0", "--tools", TOOLS, **variables) as first:
        run_id = start(client_of(first), GOAL)
        run_when(client_of(first), run_id, "waiting")
        until(lambda: len(spans()) == 4)
    with forked("serve", "--port", "0", "--tools", TOOLS, **variables) as second:
        approve_and_finish(client_of(second), run_id)
        until(lambda: "invoke_agent planfold" in [span.name for span in spans()])
    by_id = {span.span_id: span for span in spans()}
    names = {span_id: span.name for span_id, span in by_id.items()} | {b"": ""}
    assert len({span.trace_id for span in spans()}) == 1
    assert sorted((names[span.parent_span_id], span.name) for span in spans()) == [
        ("", "invoke_agent planfold"),
        *[("invoke_agent planfold", "chat scripted")] * 3,
        ("invoke_agent planfold", "step agent"),
        ("invoke_agent planfold", "step loop"),
        *[("step agent", "chat scripted")] * 2,
        ("step agent", "execute_tool pay"),
        ("step loop", "execute_tool look"),
    ]
    for span in spans():
        parent = by_id.get(span.parent_span_id, span)
        assert span.start_time_unix_nano < span.end_time_unix_nano <= parent.end_time_unix_nano
    (failed,) = (span for span in spans() if span.status.code == span.status.STATUS_CODE_ERROR)
    about = {pair.key: pair.value.string_value for pair in failed.attributes}
    assert {"error.type", "gen_ai.request.model"} <= about.keys()
    assert about["gen_ai.provider.name"] == "openai"
    assert b"a-private-matter" not in b"".join(collector.bodies)


def test_langsmith_gets_the_graph_and_its_model_calls_by_its_usual_variables(model, collector):
    variables = {"TRACING": "true", "ENDPOINT": collector.url, "API_KEY": "test-key"}
    Path(".env").write_text("".join(f"LANGSMITH_{n}={v}\n" for n, v in variables.items()))
    with forked("serve", "--port", "0", "--tools", TOOLS, **model_variables(model)) as service:
        run_id = start(client_of(service), GOAL | {"approve": "none"})
        run_when(client_of(service), run_id, "completed")
        for expected in (run_id, '"planner"', '"synthesize"', '"run_type":"llm"'):
            until(lambda: expected.encode() in b"".join(collector.bodies))  # noqa: B023


def test_a_failing_observer_does_not_fail_the_run(monkeypatch, caplog):
    monkeypatch.setattr("planfold.runs.worker.tracers", lambda: [lambda *_: 1 / 0])
    with Agent(tools=[TOOLS]) as agent:
        assert agent.run(**ready(step("a"))).status == "completed"
    assert "ZeroDivisionError" in caplog.text


def test_the_text_log_keeps_a_value_on_its_line():
    variables = {"PLANFOLD_LOG_FORMAT": "text", "PLANFOLD_LOG_LEVEL": "DEBUG"}
    variables["PLANFOLD_API_KEYS"] = "two\nlines:key"
    with forked("serve", "--port", "0", "--tools", TOOLS, **variables) as service:
        run_id = start(
            client_of(service), ready(step("a")), headers={"Authorization": "Bearer key"}
        )
        until(lambda: "run.finished" in service.log.read_text())
    assert (
        f'DEBUG   step.completed run_id="{run_id}" owner="two\\nlines"' in service.log.read_text()
    )
