"""Saving and finding schedules, and starting their runs. Another owner's is not found."""

import asyncio
import json
import logging
import time
from collections.abc import Collection
from datetime import UTC, datetime

from planfold.runs.cron import Cron
from planfold.runs.service import Runs
from planfold.store.schedules import Overtaken, StoredSchedule
from planfold_graphs.admission import parse_request
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.contract.request import RunRequest, checked_name
from planfold_graphs.contract.run import RunSummary
from planfold_graphs.contract.schedules import DUE_AT, Schedule, ScheduleList, ScheduleSource
from planfold_graphs.errors import Error, NotFoundError, PlanfoldError, RequestError, StoreError

_log = logging.getLogger("planfold.schedules")
_LONGEST_REQUEST = 100_000
_AT_ONCE = 32


class Schedules:
    def __init__(self, runs: Runs, owners: Collection[str] = ()) -> None:
        """`owners` are those who have a key, where the process knows of any."""
        self._runs, self._records, self._owners = runs, runs.store.schedules, owners

    async def save(self, owner: str | None, name: str, source: ScheduleSource) -> Schedule:
        """Raises `RequestError` or `NoModelError`, as a run of its request would."""
        checked_name(name, "schedule")
        cron = await in_thread(lambda: Cron(source.cron, source.timezone))
        first = await in_thread(lambda: cron.after(time.time()))
        # Only what was sent, so that a named agent still fills in the rest.
        request = await in_thread(lambda: source.request.model_dump_json(exclude_unset=True))
        if len(request) > _LONGEST_REQUEST:
            fix = "Save a long plan as a recipe, and put data where a tool can read it."
            raise RequestError(f"`request` is over {_LONGEST_REQUEST:,} characters. {fix}")
        await self._runs.admitted(await self._dated(request, owner, name, cron.local(first)), owner)
        times = {"cron": " ".join(source.cron.split()), "timezone": cron.zone.key}
        await self._records.put(owner, name, {**times, "request": request}, cron.after)
        return await self.get(owner, name)

    async def get(self, owner: str | None, name: str) -> Schedule:
        if (stored := await self._records.get(owner, checked_name(name, "schedule"))) is None:
            raise _not_found(name)
        return (await self._shown(owner, [stored]))[0]

    async def all(self, owner: str | None) -> ScheduleList:
        return ScheduleList(schedules=await self._shown(owner, await self._records.all(owner)))

    async def delete(self, owner: str | None, name: str) -> None:
        if not await self._records.delete(owner, checked_name(name, "schedule")):
            raise _not_found(name)

    async def work(self) -> None:
        """Start the runs that fall due, until cancelled."""
        while True:
            try:
                due, now = await self._records.due(_AT_ONCE)
                fired = (self._fire(stored, now) for stored in due)
                for outcome in await asyncio.gather(*fired, return_exceptions=True):
                    if outcome and not isinstance(outcome, Overtaken):
                        raise outcome
            except StoreError as error:
                _log.warning("%s", error)
                due, now = [], 0
            if not due:
                await asyncio.sleep(1.01 - now % 1)  # times are due on the second

    async def _fire(self, stored: StoredSchedule, now: float) -> None:
        owner, next_at = stored.owner or None, int(now) + 3600
        about = {"schedule": stored.name, "owner": owner}
        try:
            cron = await in_thread(lambda: Cron(stored.cron, stored.timezone))
            next_at = cron.after(now)
            if stored.has_open_run:
                await self._records.pass_over(stored, next_at, None)
                _log.info("A due time is skipped, as the last run is still open", extra=about)
                return
            if owner and self._owners and owner not in self._owners:
                raise RequestError(f"Its owner, {owner}, has no API key.", code="unauthorized")
            due_at = cron.local(await in_thread(lambda: cron.latest(int(stored.next_at), now)))
            request = await self._dated(stored.request, owner, stored.name, due_at)
            await self._runs.submit(request, owner, claim=self._records.claim(stored, next_at))
            return
        except (StoreError, Overtaken):
            raise
        except PlanfoldError as refusal:
            error = refusal.error
        except Exception:  # as from an operator's check, which must not stop other schedules
            _log.exception("A schedule failed unexpectedly", extra=about)
            error = Error(code="internal_error", message="The service's log has the cause.")
        await self._records.pass_over(stored, next_at, error)
        _log.error("A schedule could not start its run", extra=about | {"error": error.code})

    async def _dated(self, text: str, owner: str | None, name: str, due_at: str) -> RunRequest:
        request = await in_thread(lambda: parse_request(json.loads(text)))
        metadata = {"schedule": name, **request.metadata}
        if request.recipe is not None:
            recipe = await self._runs.recipes.get(owner, request.recipe)
            # A recipe refuses a parameter that it does not have.
            if DUE_AT not in (*recipe.params, *recipe.required):
                request = await self._runs.recipes.resolved(request, owner)
        params = {**request.params, DUE_AT: due_at}
        return request.model_copy(update={"params": params, "metadata": metadata})

    async def _shown(self, owner: str | None, found: list[StoredSchedule]) -> list[Schedule]:
        ids = [one.last_run_id for one in found if one.last_run_id]
        runs = await self._runs.store.runs.page(owner, limit=len(ids), among=ids)
        by_id: dict[str | None, RunSummary] = {run.id: run for run in runs}
        return await in_thread(lambda: [_shown(one, by_id.get(one.last_run_id)) for one in found])


def _shown(stored: StoredSchedule, last_run: RunSummary | None) -> Schedule:
    return Schedule(
        name=stored.name,
        cron=stored.cron,
        timezone=stored.timezone,
        in_words=Cron(stored.cron, "UTC").in_words,
        request=json.loads(stored.request),
        next_at=datetime.fromtimestamp(stored.next_at, UTC),
        skipped=stored.skipped,
        last_run=last_run,
        error=Error.model_validate_json(stored.error) if stored.error else None,
    )


def _not_found(name: str) -> NotFoundError:
    return NotFoundError(f"There is no schedule {name}.")
