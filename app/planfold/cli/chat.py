"""`planfold chat`."""

import sys
from typing import Any
from uuid import uuid4

from typer import Exit

from planfold.cli.backend import on_backend
from planfold.cli.options import engine_options, load, remote_option, run_options, taking


@taking(request=run_options, options=engine_options, url=remote_option)
def chat(
    request: dict[str, Any],
    options: dict[str, Any],
    url: str | None,
) -> None:
    """Hold a conversation. Each line is a message, and the answers go to stdout.

    At an approval, yes or no decides, and any other words go to the planner. Ctrl-C cancels the
    run, and Ctrl-D leaves. Exits with 1 if the last run failed, was cancelled or is left waiting.
    """
    from planfold.cli.chatting import Chat

    fields = {"thread_id": f"chat-{uuid4().hex[:8]}", **request}
    output = sys.stdout
    last = on_backend(
        load(options, url), lambda backend: Chat(backend, fields, output).hold(), with_models=True
    )
    raise Exit(0 if last is None or last.status in ("completed", "partial") else 1)
