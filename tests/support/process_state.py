"""Puts back what a test, or the command that it runs in this process, changes for all the rest."""

import logging
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from planfold_graphs.basics import redaction

EXAMPLES = Path(__file__).parents[2] / "examples"


@contextmanager
def restored(temporary_folder):
    with (
        patch.dict(os.environ),
        patch.multiple(redaction, _in_data=redaction._in_data, _in_messages=redaction._in_messages),
        _logging(),
        _signal_handlers(),
        _imports(EXAMPLES, temporary_folder),
    ):
        yield


def _loggers():
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]


@contextmanager
def _logging():
    before = {log: (log.level, log.propagate, log.disabled, log.handlers[:]) for log in _loggers()}
    try:
        yield
    finally:
        logging.captureWarnings(False)
        for log in _loggers():
            level, log.propagate, log.disabled, handlers = before.get(log, (0, True, False, []))
            # A library adds these as it is imported, which happens only once.
            silencers = [h for h in log.handlers if type(h) is logging.NullHandler]
            log.handlers = list(dict.fromkeys(handlers + silencers))
            if log.level != level:
                log.setLevel(level)


@contextmanager
def _signal_handlers():
    before = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def _imports(*folders):
    """Forget tool files: two tests may each write a `shop.py`, and the example keeps refunds."""
    path, known = sys.path[:], set(sys.modules)
    try:
        yield
    finally:
        for name in sys.modules.keys() - known:
            spec = getattr(sys.modules[name], "__spec__", None)
            places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
            if any(str(place).startswith(tuple(map(str, folders))) for place in places):
                del sys.modules[name]
        sys.path[:] = path
