"""Turns spans on where OpenTelemetry's usual variables ask for it."""

import os
from collections.abc import Callable
from functools import cache

from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")

# Told of entries once they are stored.
Observer = Callable[[RunContext, list[Entry]], None]


def tracers() -> list[Observer]:
    is_wanted = any(map(os.getenv, _ENDPOINTS)) and os.getenv("OTEL_TRACES_EXPORTER") != "none"
    return [_spans()] if is_wanted else []


@cache
def _spans() -> Observer:
    from planfold.telemetry.spans import Spans

    return Spans().observe
