from tests.engine.conftest import shop, short_backoff  # noqa: F401
