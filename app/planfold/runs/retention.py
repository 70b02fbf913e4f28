"""Deletes the runs that ended longer ago than the operator keeps them."""

import asyncio
import logging

from planfold.store import Store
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
