"""Follows a run in a terminal, and asks whoever is there what the run needs to know."""

import asyncio
import sys
from contextlib import aclosing, suppress
from functools import partial
from typing import TextIO

from planfold.cli.asking import Edits, ask
from planfold.cli.backend import Backend
from planfold.cli.lines import Lines
from planfold.cli.live import LiveView
from planfold.cli.terminal import printable
from planfold.signals import on_stop_signal
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.contract.events import InputRequired
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConflictError, RequestError


async def follow(backend: Backend, run_id: str, output: TextIO) -> Run:
    """The run, once it has ended or nobody here will decide for it. Ctrl-C cancels it."""
    view = LiveView(output) if output.isatty() else Lines(output)
    follower = _Follower(backend, run_id, view)
    with on_stop_signal(follower.cancel), view:
        try:
            async with aclosing(backend.events(run_id, while_waiting=False)) as events:
                async for event in events:
                    view.show(event)
                    if isinstance(event, InputRequired):
                        await follower.settle(event.request_id)
        except BrokenPipeError:
            # As under `| head`. A run of this process would otherwise stay `queued` for ever.
            if hasattr(backend, "take_up") and not (await backend.get(run_id)).waiting_for:
                await backend.cancel(run_id)
            raise
        run = await follower.result()
    view.conclude(run)
    return run


class _Follower:
    def __init__(self, backend: Backend, run_id: str, view: Lines | LiveView) -> None:
        self._backend, self._run_id, self._view = backend, run_id, view
        self._can_ask = bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()
        self._asking: asyncio.Task[None] | None = None
        self._cancelling: asyncio.Task[Run] | None = None

    def cancel(self) -> None:
        self._can_ask = False
        self._cancelling = asyncio.create_task(self._backend.cancel(self._run_id))
        if self._asking:
            self._asking.cancel()

    async def settle(self, request_id: str) -> None:
        if not self._can_ask:
            return
        with self._view.paused():
            self._asking = asyncio.create_task(self._ask(request_id))
            await asyncio.wait([self._asking])
        if not self._asking.cancelled():
            self._asking.result()

    async def result(self) -> Run:
        return await (self._cancelling or self._backend.get(self._run_id))

    async def _ask(self, request_id: str) -> None:
        edits: Edits = {}
        while True:
            run = await self._backend.get(self._run_id)
            # The run has the request uncut, and only while it is open.
            asked = next((r for r in run.waiting_for if r.request_id == request_id), None)
            if asked is None:
                return
            try:
                decision, value = await in_thread(partial(ask, asked, edits))
                with suppress(ConflictError):
                    await self._backend.resume(run.id, request_id, decision, value, wait=False)
                return
            except RequestError as error:
                print(printable(str(error)), file=sys.stderr)
            except EOFError:
                self._can_ask = False
                return
