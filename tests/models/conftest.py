from contextlib import ExitStack

import pytest

from tests.support.model_server import ModelServer


@pytest.fixture
def serve():
    """Starts scripted servers, and fails the test if a request broke OpenAI's rules."""
    servers = []

    def start(**script):
        servers.append(stack.enter_context(ModelServer(**script)))
        return servers[-1]

    with ExitStack() as stack:
        yield start
    assert [violation for server in servers for violation in server.violations] == []
