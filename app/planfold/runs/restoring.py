"""After a backup is restored, its open runs may have made writes that their journals lack."""

from planfold.runs.cron import Cron
from planfold.store import Store
from planfold.store.records import Stored
from planfold_graphs.contract.events import RunRestored, RunWaiting
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import Error
from planfold_graphs.runner import mark_restored
from planfold_graphs.runtime.entries import Entry
from planfold_graphs.runtime.journal import Journal


async def mark_open_runs(store: Store) -> int:
    """Have every owner's open runs ask before any write, and say how many there are."""
    return sum([await _mark(store, run_id) for run_id in await store.runs.open_ids()])


async def pass_over_due_schedules(store: Store) -> int:
    """A time that the backup has as due may have had its run. Says how many schedules have one."""
    message = "The database is from a backup, which does not show whether this time had its run."
    due, now = await store.schedules.due(None)
    for stored in due:
        next_at = Cron(stored.cron, stored.timezone).after(now)
        await store.schedules.pass_over(stored, next_at, Error(code="restored", message=message))
    return len(due)


async def _mark(store: Store, run_id: str) -> bool:
    if _ends_with_mark(await store.runs.load(run_id)):
        return True
    # By force, since the backup's lease may not have run out, and this counts as no crash.
    if (lease := await store.leases.claim(run_id, by_force=True)) is None:
        return False

    async def sink(batch: list[Entry], run: Run) -> None:
        await store.leases.append(lease, batch, run)

    stored = await store.runs.load(run_id)
    journal = Journal(stored.blank(), sink, stored.entries)
    # A decision on a request that is still open is unread, and keeps its run in the queue.
    still_open = {asked.request_id for asked in journal.run.waiting_for}
    lease.decisions_seen = sum(d.request_id not in still_open for d in stored.decisions)
    mark_restored(journal)
    await journal.stored()
    await store.leases.release(lease)
    return True


def _ends_with_mark(stored: Stored) -> bool:
    latest = (e.event for e in reversed(stored.entries) if not isinstance(e.event, RunWaiting))
    return isinstance(next(latest, None), RunRestored)
