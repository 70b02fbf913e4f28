"""Starting, following, deciding on and ending runs. The API, the CLI and `Agent` present this."""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any

from planfold.runs.feeds import Feeds
from planfold.runs.files import Files
from planfold.runs.queues import Queue
from planfold.runs.readings import Readings
from planfold.runs.recipes import Recipes
from planfold.runs.threads import Threads
from planfold.runs.worker import Worker
from planfold.store import Store
from planfold.store.records import Claim, Frame, Idempotency, no_such_run
from planfold_graphs.admission import (
    admit,
    as_repeatable,
    check_decision,
    without_secrets_elsewhere,
)
from planfold_graphs.basics.blocking import in_thread, in_thread_if
from planfold_graphs.basics.redaction import also_masking, masked
from planfold_graphs.basics.values import digest, shrink
from planfold_graphs.contract.fields import ENDED
from planfold_graphs.contract.reports import ModelCall, PlanReport, RunPage
from planfold_graphs.contract.request import Decision, RunRequest
from planfold_graphs.contract.run import Run
from planfold_graphs.drafting import check_plan, write_plan
from planfold_graphs.errors import ConflictError, NotFoundError, StoreError
from planfold_graphs.runtime.config import EngineConfig
from planfold_graphs.runtime.model_calls import model_calls

_RUN_ID = re.compile(r"run_[0-9a-f]{24}")


class Runs:
    """Belongs to one event loop. Without a `queue`, runs are worked on here and at once."""

    def __init__(self, engine: EngineConfig, store: Store) -> None:
        engine = replace(engine, store=store.items, file_store=store.files)
        self.engine, self.store = engine, store
        self.feeds = Feeds(store.runs)
        self.readings = Readings(store.runs)
        self.worker = Worker(engine, store, self.feeds)
        self.files = Files(store, engine.max_upload_bytes)
        self.recipes = Recipes(engine, store, self.files)
        self.threads = Threads(store, self.worker)
        self.queue: Queue | None = None
        # Queued and running runs that one owner may have.
        self.most_active: int | None = None

    async def submit(
        self,
        request: RunRequest,
        owner: str | None = None,
        idempotency_key: str | None = None,
        tag: str = "",
        claim: Claim | None = None,
    ) -> Run:
        """Store a run and have it started. Raises `RequestError` or `NoModelError`.

        `tag` is a digest that goes before the key, and by which the run can be found.
        """
        request, idempotency = without_secrets_elsewhere(request), None
        if idempotency_key is not None:
            # Only what the caller sent, so that a key outlives a release that adds a field.
            sent = request.model_dump(mode="json", exclude_unset=True)
            idempotency = Idempotency(tag + digest(idempotency_key), digest(sent))
            # Before the checks: a retry gets its run even if the tools have changed since.
            if earlier := await self.store.runs.with_key(owner, idempotency):
                return await self.store.runs.get(earlier)
        admitted = await self.admitted(request, owner)
        sealed = await in_thread_if(
            bool(request.secrets), partial(self.store.vault.seal, request.secrets)
        )
        run = Run.of(admitted, id=f"run_{time.time_ns() // 1000:014x}{secrets.token_hex(5)}")
        run_id = await self.store.runs.create(
            run,
            admitted,
            owner,
            is_served=self.queue is not None,
            idempotency=idempotency,
            most_active=self.most_active,
            sealed_secrets=sealed,
            claim=claim,
        )
        if run_id != run.id:
            return await self.store.runs.get(run_id)
        await self._dispatch(run_id)
        return run

    async def admitted(self, request: RunRequest, owner: str | None) -> RunRequest:
        """The request as it would run. Raises `RequestError` or `NoModelError`."""
        request = await self.recipes.resolved(await self.continued(request, owner), owner)
        # Only a ready plan is checked against the thread's steps here.
        thread_id = None if request.plan is None else request.thread_id
        history = await self.store.turns.history(owner, thread_id)
        return await in_thread(lambda: admit(request, self.engine, history))

    async def continued(self, request: RunRequest, owner: str | None) -> RunRequest:
        """The request with what it takes from its thread. Raises `RequestError`."""
        return await self.files.attached(await self.threads.continued(request, owner), owner)

    async def plan(self, request: RunRequest, owner: str | None = None) -> PlanReport:
        request = await self.continued(request, owner)
        history = await self.store.turns.history(owner, request.thread_id)
        return await write_plan(without_secrets_elsewhere(request), self.engine, owner, history)

    async def check(self, request: RunRequest, owner: str | None = None) -> PlanReport:
        return await self.recipes.check(await self.continued(request, owner), owner)

    async def edit(self, request: RunRequest, owner: str | None, **changes: Any) -> PlanReport:
        request = await self.files.attached(request, owner)
        history = await self.store.turns.history(owner, request.thread_id)
        return await in_thread(lambda: check_plan(request, self.engine, history, **changes))

    async def owner_of(self, run_id: str) -> str | None:
        """Raises `NotFoundError`. The other methods take it that the caller may see the run."""
        if not _RUN_ID.fullmatch(run_id):
            raise no_such_run(run_id)
        return await self.store.runs.owner_of(run_id)

    async def get(self, run_id: str) -> Run:
        return await self.store.runs.get(run_id)

    async def request_of(self, run_id: str) -> dict[str, Any]:
        admitted = await self.store.runs.request_of(run_id)
        return await in_thread(lambda: as_repeatable(admitted, self.engine))

    async def model_calls(self, run_id: str) -> list[ModelCall]:
        stored = await self.store.runs.load(run_id)
        return await in_thread(lambda: model_calls(stored.entries))

    async def page(
        self, owner: str | None, *, limit: int, cursor: str | None = None, **filters: Any
    ) -> RunPage:
        found = await self.store.runs.page(owner, limit=limit + 1, before=cursor, **filters)
        return RunPage(runs=found[:limit], next=found[limit - 1].id if len(found) > limit else None)

    def follow(self, run_id: str, after: int = 0) -> AsyncGenerator[list[Frame]]:
        return self.feeds.follow(run_id, after)

    async def ended_by(self, run_id: str, seq: int) -> bool:
        """Whether the run has ended, with no event after `seq`."""
        last_seq, status = (await self.store.runs.positions([run_id])).get(run_id, (0, None))
        return status in ENDED and last_seq <= seq

    async def until_settled(self, run_id: str, after: int = 0) -> AsyncGenerator[Frame]:
        """The run's events, until it has ended or waits for a person."""
        if await self._waits_at(run_id, after):
            return
        async with aclosing(self.follow(run_id, after)) as batches:
            async for frames in batches:
                for frame in frames:
                    yield frame
                last = frames[-1]
                if last.type == "run.waiting" and await self._waits_at(run_id, last.seq):
                    return

    async def settled(self, run_id: str) -> Run:
        """The run, once it has ended or waits for a person."""
        await self.settle(run_id)
        return await self.get(run_id)

    async def settle(self, run_id: str) -> None:
        async for _ in self.until_settled(run_id):
            pass
        if self.worker.is_draining and await self.status(run_id) in ("queued", "running"):
            message = f"This process is stopping. The run {run_id} goes on elsewhere or later."
            raise StoreError(message, code="stopping")

    async def decide(self, run_id: str, decision: Decision) -> None:
        """Settle an open request. Raises `ConflictError` if it is settled already."""
        async with self.readings.current(run_id) as stored:
            run, request = stored.run, stored.request
            asked = next((r for r in run.waiting_for if r.request_id == decision.request_id), None)
            if asked is None:
                if decision.request_id in stored.asked:
                    raise ConflictError(f"The request {decision.request_id} is already settled.")
                name = shrink(decision.request_id, 100)
                raise NotFoundError(f"The run has no request {name}. See its `waiting_for`.")
            is_plan = (asked.kind, decision.decision) == ("plan", "edit")
            history = await self.store.turns.history(
                stored.owner, run.thread_id if is_plan else None
            )
            check = partial(check_decision, decision, asked, run, request, self.engine, history)
            await in_thread_if(decision.decision == "edit", check)
        if sealed := stored.sealed_secrets:
            with also_masking((await in_thread(lambda: self.store.vault.open(sealed))).values()):
                decision = decision.model_copy(update={"value": masked(decision.value)})
        if await self.store.runs.decide(run_id, decision, is_served=self.queue is not None):
            await self._dispatch(run_id)
        else:
            await self.worker.deliver(run_id)

    async def take_up(self, run_id: str) -> None:
        """Go on here with a run whose process died. Its lease may have to run out first."""
        deadline = time.monotonic() + self.store.leases.seconds + 1
        while await self.status(run_id) in ("queued", "running"):
            if any(held.run_id == run_id for held in self.worker.leases):
                return
            if await self.worker.take(run_id):
                return
            if time.monotonic() > deadline:
                raise ConflictError(f"Another process is at work on {run_id}.")
            await asyncio.sleep(0.25)

    async def cancel(self, run_id: str) -> Run:
        """The run as it ended. One that had ended already is left as it is."""
        await self.worker.cancel(run_id)
        return await self.get(run_id)

    async def delete(self, run_id: str) -> None:
        await self.worker.cancel(run_id)
        await self.store.erase(run_id)
        self.readings.forget(run_id)

    async def _dispatch(self, run_id: str) -> None:
        await (self.queue.put(run_id) if self.queue else self.worker.take(run_id))

    async def status(self, run_id: str) -> str | None:
        return (await self.store.runs.positions([run_id])).get(run_id, (0, None))[1]

    async def _waits_at(self, run_id: str, seq: int) -> bool:
        return seq > 0 and await self.store.runs.positions([run_id]) == {run_id: (seq, "waiting")}
