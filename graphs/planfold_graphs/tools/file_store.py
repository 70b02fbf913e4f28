"""Where uploads and artifacts are kept, as tools see it. Its methods block."""

from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple, Protocol, runtime_checkable

from typing_extensions import TypedDict


class Artifact(TypedDict):
    """A file that export or chart has made."""

    name: str
    media_type: str
    bytes: int
    id: str


class LocalCopy(NamedTuple):
    """An upload on this machine. What is put beside its `path` is deleted with it."""

    id: str
    name: str
    bytes: int
    path: Path


# LangChain has pydantic describe a tool's parameters, a `ToolContext` among them.
@runtime_checkable
class FileStore(Hashable, Protocol):
    def copies(self, ids: Sequence[str]) -> list[LocalCopy]:
        """Raises `ToolError` if one of these uploads has been deleted."""

    def cache_of(self, ids: Sequence[str]) -> Path:
        """A folder that is deleted with any of these uploads."""

    def keep(self, owner: str | None, run_id: str, name: str, content: IO[bytes]) -> str:
        """Store an artifact. Its id is the same whenever the run makes the same file."""

    def has_made(self, run_id: str, name: str) -> bool: ...

    def artifact(self, owner: str | None, id_: str) -> Iterator[bytes]:
        """Raises `ToolError` if the owner has no such artifact."""
