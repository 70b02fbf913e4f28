"""A real service on loopback: in a thread of the test's process, or as a process of its own."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import httpx2

from planfold.api.server import Server, bound_socket
from planfold.config.settings import load_settings
from planfold.service import Service

ROOT = Path(__file__).parents[2]
SHOP = str(ROOT / "examples" / "orders" / "tools.py")
PLANFOLD = str(Path(sys.executable).with_name("planfold"))
PATIENCE = 60


def model_variables(model_server):
    return {
        "PLANFOLD_MODEL": "scripted",
        "OPENAI_BASE_URL": model_server.url,
        "OPENAI_API_KEY": "test-key",
    }


@contextmanager
def serving(model_server=None, tools=(), has_worker=True, **settings):
    """An httpx2 client of a service in a thread. `tools` are tool objects, or names to import."""
    named = [tool for tool in tools if isinstance(tool, str)]
    with patch.dict(os.environ, model_variables(model_server) if model_server else {}):
        loaded = load_settings(**{"port": 0, "drain_seconds": 0.2, "tools": named, **settings})
        service = Service(loaded, has_worker=has_worker)
    service.engine.tools.update({tool.name: tool for tool in tools if tool not in named})
    server = Server(service, bound_socket(loaded))
    thread = threading.Thread(target=lambda: asyncio.run(server.serve_until_stopped()))
    thread.start()
    try:
        with httpx2.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client:
            client.url = server.url
            yield client
    finally:
        server.stop()
        thread.join()


@contextmanager
def process(*arguments, log="planfold.log", **variables):
    """`planfold ARGUMENTS`, once it is up. After `serve --port 0` it has a `.url`."""
    log = Path(log)
    with log.open("w") as output:
        child = subprocess.Popen(
            [PLANFOLD, *arguments], stdout=output, stderr=output, env={**os.environ, **variables}
        )
    try:
        up = until(
            lambda: (
                re.search(r"Serving on (http://[^,]+)|Working on", log.read_text())
                or child.poll() is not None
            )
        )
        assert child.poll() is None, log.read_text()
        child.url, child.log = up[1], log
        yield child
    finally:
        child.kill()
        child.wait()


def until(condition, seconds=PATIENCE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"It did not happen within {seconds} s."
        time.sleep(0.02)
    return value


def events_of(response):
    """The events of an SSE response as they come, each checked against its `id` and `event`."""
    fields = {}
    for line in response.iter_lines():
        if line:
            name, _, value = line.partition(": ")
            fields[name] = value
        elif "data" in fields:
            event = json.loads(fields["data"])
            assert (fields["id"], fields["event"]) == (str(event["seq"]), event["type"])
            fields = {}
            yield event
