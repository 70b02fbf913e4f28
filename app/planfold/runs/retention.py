"""Deletes the runs and the uploads that are older than the operator keeps them."""

import asyncio
import logging

from planfold.store import Store
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.errors import StoreError

_log = logging.getLogger("planfold.runs")
# Few at a time, since the runs at work share the writer.
_AT_ONCE = 50


async def expire_runs(store: Store, days: float) -> None:
    """Go on until cancelled. A run is kept while it waits for a person, or a webhook for it."""
    seconds, is_delivered = days * 86400, store.deliveries.none_owed()
    while True:
        try:
            while old := await store.runs.ended_before(seconds, _AT_ONCE, is_delivered):
                await store.erase(*old)
                _log.info("Deleted %d runs that ended over %g days ago", len(old), days)
        except StoreError as error:
            _log.warning("%s", error)
        await asyncio.sleep(min(max(seconds / 10, 0.1), 60))


async def expire_files(store: Store, days: float | None) -> None:
    """Go on until cancelled. An upload that a run, a recipe or a schedule has is kept."""
    seconds = None if days is None else days * 86400
    while True:
        await asyncio.sleep(60 if seconds is None else min(max(seconds / 10, 0.1), 60))
        try:
            if old := await in_thread(lambda: store.files.expired(seconds)):
                await store.erase_files(old)
                _log.info("Deleted %d uploads that nothing needs", len(old))
            await in_thread(store.files.drop_stale_copies)
        except StoreError as error:
            _log.warning("%s", error)
