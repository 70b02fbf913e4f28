"""Sends stored events to a webhook, signed as Standard Webhooks says."""

import asyncio
import logging
import random
from contextlib import suppress
from datetime import UTC, datetime
from typing import NamedTuple

import httpx2
import standardwebhooks

from planfold.retry_after import retry_after
from planfold.store import Store
from planfold.store.deliveries import Delivery
from planfold.webhook import Webhook
from planfold_graphs.basics.blocking import in_thread
from planfold_graphs.basics.redaction import redact
from planfold_graphs.basics.values import digest, shrink
from planfold_graphs.errors import StoreError

_log = logging.getLogger("planfold.webhooks")
_POLL_SECONDS = 0.25
_AT_ONCE = 16
_ANSWER_SECONDS = 15
_LONGEST_PAUSE = 3600


class _Failure(NamedTuple):
    reason: str
    asked_pause: float | None = None


class Sender:
    """Each webhook has its own, with its own connections, so that none waits for another."""

    def __init__(self, store: Store, webhook: Webhook) -> None:
        self._deliveries, self._lease_seconds = store.deliveries, store.leases.seconds
        self._webhook = webhook
        self._signer = standardwebhooks.Webhook(webhook.secret.get_secret_value())

    async def work(self) -> None:
        """Go on until cancelled. What was in flight then is sent again."""
        http = await in_thread(lambda: httpx2.AsyncClient(timeout=None))
        in_flight: set[asyncio.Task[None]] = set()
        async with http, asyncio.TaskGroup() as group:
            while True:
                for delivery in await self._claim(_AT_ONCE - len(in_flight)):
                    in_flight.add(group.create_task(self._deliver(http, delivery)))
                if in_flight:
                    _, in_flight = await asyncio.wait(
                        in_flight, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED
                    )
                else:
                    await asyncio.sleep(_POLL_SECONDS)

    async def _claim(self, most: int) -> list[Delivery]:
        try:
            return await self._deliveries.claim(self._webhook, most, self._lease_seconds)
        except StoreError as error:
            _log.warning("%s", error)
            await asyncio.sleep(1)
            return []

    async def _deliver(self, http: httpx2.AsyncClient, delivery: Delivery) -> None:
        posting = asyncio.create_task(self._post(http, delivery))
        try:
            # Without the database, the claim runs out by itself and the event is sent again.
            with suppress(StoreError):
                while not (await asyncio.wait([posting], timeout=self._lease_seconds / 4))[0]:
                    await self._deliveries.hold(delivery, self._lease_seconds)
                if failure := posting.result():
                    await self._put_off(delivery, failure)
                else:
                    await self._deliveries.delivered(delivery)
        finally:
            posting.cancel()

    async def _put_off(self, delivery: Delivery, failure: _Failure) -> None:
        about = {"run_id": delivery.run_id, "seq": delivery.seq, "attempt": delivery.failures + 1}
        host = self._webhook.url.host
        _log.warning("The webhook at %s failed: %s", host, failure.reason, extra=about)
        pause = max(4.0 ** min(delivery.failures, 10), failure.asked_pause or 0)
        jittered = min(pause, _LONGEST_PAUSE) * random.uniform(1, 1.25)
        await self._deliveries.failed(delivery, failure.reason, jittered)

    async def _post(self, http: httpx2.AsyncClient, delivery: Delivery) -> _Failure | None:
        # Not the `seq`, which a run that was restored from a backup gives to another event.
        name, now, body = f"msg_{digest(delivery.body)}", datetime.now(UTC), delivery.body.encode()
        headers = {
            "content-type": "application/json",
            "webhook-id": name,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(name, now, body),
        }
        try:
            # As a stream, so that the answer's body is never read.
            request = http.stream("POST", str(self._webhook.url), content=body, headers=headers)
            async with asyncio.timeout(_ANSWER_SECONDS), request as response:
                if response.is_success:
                    return None
                return _Failure(f"HTTP {response.status_code}", retry_after(response.headers))
        except TimeoutError:
            return _Failure(f"no answer within {_ANSWER_SECONDS} s")
        except Exception as error:  # whatever a receiver does, the next delivery must be tried
            return _Failure(shrink(redact(str(error) or type(error).__name__), 300))
