"""A thread at the terminal: reads messages and decisions, and sees each run through."""

import asyncio
import shlex
import signal
import sys
from contextlib import aclosing, redirect_stdout, suppress
from typing import Any, TextIO

from planfold.cli.asking import Edits, ask_in_words
from planfold.cli.backend import Backend
from planfold.cli.chat_view import ChatView
from planfold.cli.lines import ending_of
from planfold.cli.terminal import printable
from planfold.signals import on_stop_signal
from planfold.text import decode_text
from planfold_graphs.contract.events import InputRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConflictError, NotFoundError, RequestError


class Chat:
    def __init__(self, backend: Backend, fields: dict[str, Any], output: TextIO) -> None:
        self._backend, self._fields, self._output = backend, fields, output
        self._view = ChatView(output)
        self._is_typed = bool(sys.stdin) and sys.stdin.isatty()
        self._last: Run | None = None
        self._edits: dict[str, Edits] = {}

    async def hold(self) -> Run | None:
        """The last run of this sitting, once the person has left."""
        name = self._fields["thread_id"]
        earlier: list[Run] = []
        with suppress(NotFoundError):
            earlier = (await self._backend.thread(name)).runs
        self._view.open(name, earlier, is_typed=self._is_typed)
        with suppress(EOFError, KeyboardInterrupt):
            if earlier and not earlier[-1].has_ended:
                if take_up := getattr(self._backend, "take_up", None):
                    await take_up(earlier[-1].id)
                await self._see_through(earlier[-1])
            while True:
                if message := self._read("> "):
                    await self._see_through(await self._backend.start(message, **self._fields))
                    self._fields.pop("files", None)  # the thread has them now
        if self._last and self._last.waiting_for:
            self._view.note("A request is left open.")
        if self._last or earlier:
            self._view.note(f"To go on, give the command again with --thread {shlex.quote(name)}")
        return self._last

    async def _see_through(self, run: Run) -> None:
        """Raises `EOFError` if the chat is to end here."""
        while True:
            run, signals = await self._follow(run)
            self._last = run
            if run.has_ended:
                break
            try:
                for asked in run.waiting_for[:1]:
                    await self._decide(run, asked)
            except KeyboardInterrupt:
                signals.append(signal.SIGINT)
                run = self._last = await self._backend.cancel(run.id)
                break
        self._view.conclude(run)
        if signal.SIGTERM in signals or (signals and not self._is_typed):
            raise EOFError

    async def _follow(self, run: Run) -> tuple[Run, list[int]]:
        """The run once it has ended or waits, and the signal that cancelled it, if one did."""
        cancelling: list[asyncio.Task[Run]] = []

        def cancel() -> None:
            cancelling.append(asyncio.create_task(self._backend.cancel(run.id)))

        events = self._backend.events(run.id, run.last_seq, while_waiting=False)
        with on_stop_signal(cancel) as signals:
            async with aclosing(events):
                async for event in events:
                    self._view.show(event)
            run = await self._backend.get(run.id)
            return await self._backend.cancel(run.id) if signals else run, signals

    async def _decide(self, run: Run, asked: InputRequest) -> None:
        # A script's "yes" was written before the question, so it cannot mean "pay again", nor
        # vouch for what a rule, an outsider or a change of the data has brought up.
        calls = (asked, *(asked.writes or ()))
        is_flagged = any(c.repeats or c.untrusted is not None or c.rule is not None for c in calls)
        if not self._is_typed and (is_flagged or asked.changed or asked.kind == "unknown_outcome"):
            self._view.note("Piped input cannot decide this.", *ending_of(run)[1:])
            raise EOFError
        try:
            edits = self._edits.setdefault(asked.request_id, {})
            decision, value = ask_in_words(asked, edits, self._read)
            with suppress(ConflictError):
                await self._backend.resume(run.id, asked.request_id, decision, value, wait=False)
        except RequestError as error:
            self._view.note(str(error))

    def _read(self, prompt: str) -> str:
        """Blocks the loop, on which no run is at work. Only so does Ctrl-C reach `input`."""
        before = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            return (self._typed if self._is_typed else self._piped)(printable(prompt)).strip()
        except (EOFError, KeyboardInterrupt):
            if self._is_typed:
                self._view.note("")
            raise
        finally:
            signal.signal(signal.SIGINT, before)

    def _typed(self, prompt: str) -> str:
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` its arrow keys and its history)
        with redirect_stdout(self._output if self._output.isatty() else sys.stderr):
            return input(prompt)

    def _piped(self, prompt: str) -> str:
        if not (line := sys.stdin and sys.stdin.buffer.readline()):
            raise EOFError
        text = decode_text(line, "The input")
        if text.strip():
            self._view.note(f"{prompt}{text.strip()}")
        return text
