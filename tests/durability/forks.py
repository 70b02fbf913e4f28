"""planfold processes to kill, forked from one that has done the slow imports already."""

import multiprocessing
import os
import re
import sys
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from tests.support.service import until

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        *(
            "planfold.cli.main",
            "planfold.cli.local",
            "planfold.api.server",
            "planfold.runs.dbos_queue",
        ),
        *("planfold.models.chat_completions", "alembic", "psycopg", "pytest"),
    ]
)
_numbers = count(1)


def _run(arguments, variables, log):
    from planfold.cli.main import main

    with log.open("a") as output:
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = ["planfold", *arguments]
    main()


@contextmanager
def forked(*arguments, log=None, **variables):
    """`planfold ARGUMENTS` as a `multiprocessing.Process`, with its output in the file `.log`.

    A service or a worker is up by the start. Whatever it is, it is killed at the end.
    """
    log = Path(log or f"planfold-{next(_numbers)}.log").resolve()
    log.write_text("")
    child = _context.Process(target=_run, args=(arguments, {**os.environ, **variables}, log))
    child.start()
    child.log = log
    try:
        if arguments[0] in ("serve", "worker"):
            said = r"Serving on (http://[^,]+)|Working on"
            until(lambda: not child.is_alive() or re.search(said, child.log.read_text()))
            up = re.search(said, child.log.read_text())
            assert up, child.log.read_text()
            child.url = up[1]
        yield child
    finally:
        child.kill()
        child.join()
