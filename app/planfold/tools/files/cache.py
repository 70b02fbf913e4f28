"""Taking turns at the cache, which threads and processes share."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from planfold_graphs.errors import ToolError


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the only right to change `path`. The system releases it if the process dies."""
    from filelock import FileLock

    lock = FileLock(f"{path}.lock")
    try:
        # The cache holds copies of the user's data, so it is for this account alone.
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire(poll_interval=0.01)
    except OSError as error:
        raise ToolError(f"The cache {path.parent} cannot be written: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()
