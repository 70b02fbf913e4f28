"""What is kept of each run, and the file that lets an evaluation go on after an interruption."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from planfold_graphs.contract.fields import Usage
from planfold_graphs.errors import ConfigError, Error, ModelError


class TrialResult(BaseModel):
    # Stands for all that the run was given, so that a changed case or option is run again.
    key: str
    case: str
    strategy: str
    model: str | None
    trial: int
    run_id: str
    right: bool
    expected: Any
    answer: Any
    status: str
    stop_reason: str
    error: Error | None
    # Whether the first plan was accepted. None where no model was asked for one.
    plan_valid: bool | None
    steps: int
    first_pass_steps: int
    attempts: int
    failed_steps: int
    repairs: int
    replans: int
    usage: Usage
    seconds: float

    @property
    def is_outage(self) -> bool:
        """Whether the model's server failed, which says nothing of the model or the strategy."""
        return self.error is not None and self.error.code == ModelError.code


class Results:
    """A line for each run, written when it ends."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_key: dict[str, TrialResult] = {}
        saved = path.read_bytes() if path.exists() else b""
        for line in saved.splitlines():
            # The run of a line that a crash cut short is made again.
            with suppress(ValidationError):
                outcome = TrialResult.model_validate_json(line)
                self._by_key[outcome.key] = outcome
        self._gap = b"\n" if saved and not saved.endswith(b"\n") else b""

    def finished(self, key: str) -> TrialResult | None:
        return self._by_key.get(key)

    def add(self, outcome: TrialResult) -> None:
        with self._path.open("ab") as file:
            file.write(self._gap + _line(outcome))
        self._gap = b""
        self._by_key[outcome.key] = outcome

    def forget(self, keys: Iterable[str]) -> None:
        for key in keys:
            self._by_key.pop(key, None)
        draft = self._path.with_suffix(".tmp")
        draft.write_bytes(b"".join(map(_line, self._by_key.values())))
        draft.replace(self._path)
        self._gap = b""


def _line(outcome: TrialResult) -> bytes:
    return outcome.model_dump_json().encode() + b"\n"


@contextmanager
def results_in(folder: Path) -> Iterator[Results]:
    """The results that `folder` holds, for this process alone."""
    lock = FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise ConfigError(f"Another evaluation is using {folder}. Give another --out.") from None
    except OSError as error:
        cause = "It is a file" if folder.is_file() else error.strerror
        raise ConfigError(f"{folder} cannot hold results: {cause}. Give another --out.") from None
    try:
        yield Results(folder / "results.jsonl")
    finally:
        lock.release()
