"""The command line, in the test's process or at a terminal of its own."""

import io
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import NamedTuple
from unittest.mock import patch

import pytest

from planfold.cli.main import main
from tests.support.service import PATIENCE, PLANFOLD


class Result(NamedTuple):
    code: int
    out: str
    err: str


def planfold(*arguments, **variables):
    """`planfold ARGUMENTS` with no terminal. A traceback would be raised from here."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch.object(sys, "argv", ["planfold", *map(str, arguments)]),
        patch.dict(os.environ, variables),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as exited,
    ):
        main()
    return Result(exited.value.code, out.getvalue(), err.getvalue())


class Terminal:
    def __init__(self, child, descriptor):
        self.child, self._descriptor, self._unread = child, descriptor, ""

    def expect(self, text):
        """What was shown up to `text`, without the styles."""
        deadline = time.monotonic() + PATIENCE
        while text not in (shown := re.sub(r"\x1b\[[?\d;]*\w", "", self._unread)):
            ready = select.select([self._descriptor], [], [], max(0, deadline - time.monotonic()))
            chunk = b""
            with suppress(OSError):
                chunk = os.read(self._descriptor, 1 << 16) if ready[0] else b""
            assert chunk, f"{text!r} was not shown in:\n{shown}"
            self._unread += chunk.decode(errors="replace")
        before, _, self._unread = shown.partition(text)
        return before + text

    def answer(self, prompt, typed):
        shown = self.expect(prompt)
        os.write(self._descriptor, f"{typed}\n".encode())
        return shown

    def interrupt_prompt(self):
        """Python does not notice a Ctrl-C that comes between its prompt and its read."""
        self.child.send_signal(signal.SIGINT)
        while not select.select([self._descriptor], [], [], 5)[0]:
            self.child.send_signal(signal.SIGINT)


@contextmanager
def at_terminal(*arguments, **variables):
    ours, theirs = pty.openpty()
    screen = {"TERM": "xterm", "COLUMNS": "140", "LINES": "40"}
    child = subprocess.Popen(
        [PLANFOLD, *map(str, arguments)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**os.environ, **screen, **variables},
    )
    os.close(theirs)
    try:
        yield Terminal(child, ours)
    finally:
        child.kill()
        child.wait()
        os.close(ours)
