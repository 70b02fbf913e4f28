"""Serving the application with uvicorn, until a signal says to drain."""

import errno
import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address

import uvicorn

from planfold.api.app import create_app
from planfold.config.settings import Settings
from planfold.service import Service
from planfold.signals import on_stop_signal
from planfold_graphs.errors import ConfigError

_log = logging.getLogger("planfold.api")
_LAST_RESPONSES_SECONDS = 3


def bound_socket(settings: Settings) -> socket.socket:
    """Take the port before the slow part of starting, so that a clash is reported at once."""
    host, port = settings.host, settings.port
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        is_open = not (settings.api_keys or ip_address(address[0]).is_loopback)
        if is_open and not settings.allow_no_keys:
            raise ConfigError(
                f"Anyone who reaches {host} could use this service's tools. Set "
                "PLANFOLD_API_KEYS to `owner:key`, or pass --allow-no-keys."
            )
        listener = socket.create_server(address, family=family, backlog=2048)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(f"Port {port} is in use. Choose another with --port.") from None
        reason = getattr(error, "strerror", error)
        raise ConfigError(f"Cannot listen on {host}:{port}: {reason}. Check --host.") from None
    # Inherited by each connection. asyncio sets it only on sockets that it made itself.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, service: Service, listener: socket.socket) -> None:
        config = uvicorn.Config(
            create_app(service),
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_LAST_RESPONSES_SECONDS,
        )
        super().__init__(config)
        self._service, self._listener = service, listener
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    async def serve_until_stopped(self) -> None:
        async with self._service.running():
            _log.info("Serving on %s, with the API's reference at /docs", self.url)
            await self.serve([self._listener])

    def stop(self) -> None:
        self.should_exit = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn would raise the signal again afterwards, and so skip our own shut-down.
        with on_stop_signal(self.stop):
            yield

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await self._service.drain()
        await super().shutdown(sockets)
