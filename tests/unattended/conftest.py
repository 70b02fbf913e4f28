from contextlib import ExitStack

import pytest

from tests.durability.forks import forked
from tests.durability.scene import TOOLS


@pytest.fixture
def launch():
    """Starts a process with the tools of the durability tests, for the rest of the test."""
    with ExitStack() as stack:
        yield lambda db, *arguments: stack.enter_context(
            forked(*arguments, "--tools", TOOLS, "--db", db, PLANFOLD_LEASE_SECONDS="1")
        )
