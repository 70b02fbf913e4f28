"""`--save FOLDER`: a run's artifacts, as files on this machine."""

import sys
from itertools import count
from pathlib import Path

from planfold.cli.backend import Backend
from planfold.cli.terminal import printable
from planfold_graphs.contract.run import Run
from planfold_graphs.errors import ConfigError


def prepare(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise ConfigError(
            f"--save needs a folder, and {folder} cannot be one: {error.strerror}."
        ) from None


async def save_artifacts(backend: Backend, run: Run, folder: Path) -> None:
    prepare(folder)
    for made in run.artifacts:
        content = await backend.artifact(run.id, made.name)
        try:
            path = _save(folder / Path(made.name).name, content)
        except OSError as error:
            fix = f"`planfold runs show {run.id} --save FOLDER` tries again."
            raise ConfigError(f"{made.name} cannot be saved: {error.strerror}. {fix}") from None
        print(printable(f"Saved {path}"), file=sys.stderr)
    if not run.artifacts:
        print("The run has made no file to save.", file=sys.stderr)


def _save(wanted: Path, content: bytes) -> Path:
    """A model chose the name, so it must not replace one of the user's files."""
    path, numbers = wanted, count(2)
    while path.exists() or path.is_symlink():
        if path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content:
            return path
        path = wanted.with_stem(f"{wanted.stem}-{next(numbers)}")
    with path.open("xb") as file:
        file.write(content)
    return path
