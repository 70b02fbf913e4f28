"""Connection pools. A connection belongs to the loop that opened it, so each loop has its own."""

import asyncio
import functools
import ssl
from collections.abc import AsyncGenerator

import httpx2
import openai

_pools: dict[
    asyncio.AbstractEventLoop,
    tuple[httpx2.AsyncClient, AsyncGenerator[httpx2.AsyncClient, None]],
] = {}


@functools.cache
def trusted_certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


async def pool() -> httpx2.AsyncClient:
    loop = asyncio.get_running_loop()
    if loop not in _pools:
        for other in list(_pools):
            if other.is_closed():
                _pools.pop(other, None)
        keeper = _open_until_shutdown()
        _pools[loop] = await anext(keeper), keeper
    return _pools[loop][0]


async def _open_until_shutdown() -> AsyncGenerator[httpx2.AsyncClient, None]:
    """A loop closes its suspended generators as it ends, which is its only shutdown hook."""
    client = openai.DefaultAsyncHttpx2Client(verify=trusted_certificates())
    try:
        yield client
    finally:
        await client.aclose()
