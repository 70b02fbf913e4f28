"""The service's log. Whatever is logged during a run carries its id, a tool's own lines too."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from typing import Any

from planfold.endings import is_failure
from planfold_graphs.basics.redaction import masked, redact, without_any_runs_secrets
from planfold_graphs.contract import events
from planfold_graphs.plan.references import map_texts
from planfold_graphs.runtime.context import RunContext
from planfold_graphs.runtime.entries import Entry

current_run: ContextVar[str | None] = ContextVar("planfold_run", default=None)

_log = logging.getLogger("planfold.events")
_USUAL = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
# These log each request's URL, which may hold what a run is about.
_CHATTY = ("httpx", "httpx2", "httpcore", "httpcore2", "openai", "alembic", "uvicorn", "mcp")
_LEVELS = {
    **dict.fromkeys(["step.failed", "step.retrying"], logging.WARNING),
    **dict.fromkeys(["run.started", "run.resumed", "run.waiting", "run.finished"], logging.INFO),
    **dict.fromkeys(["input.required", "input.received"], logging.INFO),
}
_SHOWN = {
    *("strategy", "status", "stop_reason", "step_id", "kind", "tool", "attempt", "decision"),
    *("request_id", "verdict", "role", "model", "input_tokens", "output_tokens", "seconds"),
}


def start_logging(form: str | None, level: str) -> None:
    """Log to stderr. Without a `form`, as text at a terminal and as JSON lines elsewhere."""
    handler = logging.StreamHandler()
    is_text = form == "text" if form else sys.stderr.isatty()
    handler.setFormatter(_Text() if is_text else _JsonLines())
    handler.addFilter(_with_its_message)
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in _CHATTY:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))


def log_events(context: RunContext, batch: list[Entry]) -> None:
    for event in (entry.event for entry in batch):
        error = getattr(event, "error", None)
        is_handed_back = error is not None and not is_failure(error)
        level = logging.INFO if is_handed_back else _LEVELS.get(event.type, logging.DEBUG)
        if _log.isEnabledFor(level) and not isinstance(event, events.AnswerDelta):
            fields = event.model_dump(include=_SHOWN, exclude_none=True)
            if error:
                fields["status" if is_handed_back else "error"] = error.code
            run = {"run_id": event.run_id, "owner": context.owner}
            _log.log(level, event.type, extra=run | fields)


def _with_its_message(record: logging.LogRecord) -> bool:
    """For a line that cannot be formatted, `logging` would print the arguments unmasked."""
    try:
        record.getMessage()
    except Exception:
        record.msg, record.args = f"{record.msg} % {record.args!r}", None
    return True


def _redacted(text: str, record: logging.LogRecord) -> str:
    return redact(_masked_if_stray(record, text))


def _masked_if_stray(record: logging.LogRecord, text: str) -> str:
    """One caller's secrets must not be able to blank the lines about another's run."""
    is_stray = current_run.get() is None and not record.name.startswith("planfold.")
    return without_any_runs_secrets(text) if is_stray else text


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    extra = {name: value for name, value in vars(record).items() if name not in _USUAL}
    given = {n: v for n, v in {"run_id": current_run.get(), **extra}.items() if v is not None}
    fields: dict[str, Any] = masked(json.loads(json.dumps(given, default=str)))
    return {name: map_texts(v, partial(_masked_if_stray, record)) for name, v in fields.items()}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": _redacted(record.getMessage(), record),
        }
        if record.exc_info:
            line["exception"] = _redacted(self.formatException(record.exc_info), record)
        return json.dumps(line | _fields(record) | line)


class _Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        return _redacted(super().format(record), record)

    def formatMessage(self, record: logging.LogRecord) -> str:
        # As JSON, so that a value cannot pass for a line of its own.
        pairs = (f" {name}={json.dumps(v)}" for name, v in _fields(record).items())
        return super().formatMessage(record) + "".join(pairs)
