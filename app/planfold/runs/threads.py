"""Listing, reading and deleting an owner's threads."""

from contextlib import suppress

from planfold.runs.worker import Worker
from planfold.store import Store
from planfold_graphs.basics.values import preview
from planfold_graphs.contract.reports import Thread, ThreadPage, ThreadSummary
from planfold_graphs.contract.request import RunRequest, is_thread_id
from planfold_graphs.errors import NotFoundError, RequestError


class Threads:
    def __init__(self, store: Store, worker: Worker) -> None:
        self._store, self._worker = store, worker

    async def continued(self, request: RunRequest, owner: str | None) -> RunRequest:
        """A turn that names no agent keeps the last one's, and so its tools and its rules."""
        if request.thread_id is None or request.agent is not None:
            return request
        agent = await self._store.turns.last_agent(owner, request.thread_id)
        return request.model_copy(update={"agent": agent}) if agent else request

    async def page(self, owner: str | None, limit: int, cursor: str | None = None) -> ThreadPage:
        if limit < 1:
            raise RequestError("`limit` must be 1 or more.")
        if cursor and not (cursor.startswith("run_") and cursor.isprintable()):
            raise RequestError("`cursor` must be the `next` of an earlier page.")
        found = await self._store.turns.page(owner, limit + 1, cursor)
        ids = [thread.last_run_id for thread in found[:limit]]
        runs = {run.id: run for run in await self._store.runs.page(owner, limit=limit, among=ids)}
        threads = [
            ThreadSummary(id=name, run_count=count, last_run=runs[last])
            for name, count, last in found
            if last in runs
        ]
        return ThreadPage(threads=threads, next=ids[-1] if found[limit:] else None)

    async def get(self, owner: str | None, thread_id: str) -> Thread:
        runs = []
        for run_id in await self._run_ids(owner, thread_id):
            with suppress(NotFoundError):  # it has expired meanwhile
                runs.append(await self._store.runs.get(run_id))
        return Thread(id=thread_id, runs=runs)

    async def delete(self, owner: str | None, thread_id: str) -> None:
        run_ids = await self._run_ids(owner, thread_id)
        await self._worker.cancel(run_ids[-1])
        await self._store.erase(*run_ids)

    async def _run_ids(self, owner: str | None, thread_id: str) -> list[str]:
        if is_thread_id(thread_id) and (ids := await self._store.turns.run_ids(owner, thread_id)):
            return ids
        raise NotFoundError(f"There is no thread {preview(thread_id, 200)}.")
