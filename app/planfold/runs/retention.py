"""Deletes the runs that ended longer ago than the operator keeps them."""

import asyncio
import logging

from planfold.store import Store
from planfold_graphs.errors import StoreError

_log = logging.getLogger("planfold.runs")
# Few at a time, since the runs at work share the writer.
_AT_ONCE = 50


async def expire_runs(store: Store, days: float) -> None:
    """Go on until cancelled. A run that waits for a person has not ended, and is kept."""
    seconds = days * 86400
    while True:
        try:
            while old := await store.runs.ended_before(seconds, _AT_ONCE):
                await store.erase(*old)
                _log.info("Deleted %d runs that ended over %g days ago", len(old), days)
        except StoreError as error:
            _log.warning("%s", error)
        await asyncio.sleep(min(max(seconds / 10, 0.1), 60))
