"""`planfold serve`, `planfold worker` and `planfold mcp`."""

import gc
import logging
import sys
from collections.abc import Coroutine
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Option

from planfold.cli.backend import Backend, on_backend
from planfold.cli.options import engine_options, load, remote_option, taking

_log = logging.getLogger("planfold")


@taking(options=engine_options)
def serve(
    options: dict[str, Any],
    host: Annotated[str | None, Option(help="The address to listen on [127.0.0.1].")] = None,
    port: Annotated[int | None, Option(help="The port to listen on [8000].")] = None,
    no_worker: Annotated[
        bool, Option("--no-worker", help="Leave the runs to `planfold worker`.")
    ] = False,
    allow_no_keys: Annotated[
        bool, Option("--allow-no-keys", help="Serve beyond loopback without API keys.")
    ] = False,
) -> None:
    """Serve the HTTP API and the console."""
    from planfold.telemetry.logs import start_logging

    settings = load(options, host=host, port=port, allow_no_keys=allow_no_keys or None)
    start_logging(settings.log_format, settings.log_level)

    from planfold.api.server import Server, bound_socket
    from planfold.service import Service

    with bound_socket(settings) as listener:
        service = Service(settings, has_worker=not no_worker)
        if not service.engine.models:
            _log.warning("No model is configured, so only ready plans run. See --model.")
        if settings.api_key and not settings.api_keys:
            _log.warning("This service asks for no key. That takes PLANFOLD_API_KEYS, with an S.")
        _run_for_many(Server(service, listener).serve_until_stopped())


@taking(options=engine_options)
def worker(options: dict[str, Any]) -> None:
    """Work on the runs that services put in the database."""
    import asyncio

    from planfold.telemetry.logs import start_logging

    settings = load(options)
    start_logging(settings.log_format, settings.log_level)

    from planfold.service import Service
    from planfold.signals import on_stop_signal

    async def work(service: Service) -> None:
        stopped = asyncio.Event()
        with on_stop_signal(stopped.set):
            async with service.running():
                _log.info("Working on up to %d runs at once", settings.concurrency)
                await stopped.wait()

    _run_for_many(work(Service(settings)))


@taking(options=engine_options, url=remote_option)
def mcp(options: dict[str, Any], url: str | None) -> None:
    """Be an MCP server on stdin and stdout, whose tools are the agents and the recipes."""
    from planfold.api.mcp_route import NEEDS_THE_EXTRA
    from planfold_graphs.errors import ConfigError

    if not find_spec("mcp"):
        raise ConfigError(NEEDS_THE_EXTRA)
    from planfold.api.mcp_server import serve_stdio

    wire = sys.stdout

    async def work(backend: Backend) -> None:
        # The SDK keeps what tools print off the wire by itself.
        with redirect_stdout(wire):
            await serve_stdio(backend)

    on_backend(load(options, url), work, with_models=True)


def _run_for_many(main: Coroutine[Any, Any, None]) -> None:
    """As `asyncio.run`, in a process that is planfold's alone and has many callers."""
    import asyncio

    from uvicorn.loops.auto import auto_loop_factory

    # A thread with much to do holds the event loop up for this long, each time that it wakes.
    sys.setswitchinterval(0.0002)
    # What is loaded by now stays for good, so no collection needs to look through it.
    gc.freeze()
    with asyncio.Runner(loop_factory=auto_loop_factory()) as runner:
        runner.run(main)
