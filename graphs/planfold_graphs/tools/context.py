"""What a tool may know about its call."""

from dataclasses import dataclass, field
from typing import Any

from planfold_graphs.tools.file_store import FileStore


@dataclass(frozen=True, kw_only=True)
class ToolContext:
    """Give a tool a parameter of this type to learn about the call. Models never see it."""

    run_id: str = ""
    step_id: str = ""
    owner: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    # The request's. They are masked wherever a result or an error holds one.
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    # The same on every attempt at one call, after a crash too.
    idempotency_key: str = ""
    # What the tool adds here stays beside its result: what it guessed, or left out.
    notes: list[str] = field(default_factory=list)
    # For the built-in tools.
    file_store: FileStore | None = field(default=None, repr=False, compare=False)
