"""Writing a file into the output folder."""

from pathlib import Path
from uuid import uuid4

from typing_extensions import TypedDict

from planfold.tools.files.folder import confine
from planfold_graphs.errors import ToolError

_NOT_TEXT = {".docx", ".parquet", ".pdf", ".pptx", ".sqlite", ".xls", ".xlsx", ".zip"}


class Written(TypedDict):
    path: str
    bytes: int


def write(root: Path, name: str, content: str, *, overwrite: bool) -> Written:
    path = confine(root, name)
    if path.suffix.lower() in _NOT_TEXT:
        raise ToolError(f"Only text can be written, not {path.suffix}. Use .md, .csv or .html.")
    data = content.encode(errors="replace")
    try:
        if path == root or path.is_dir():
            raise ToolError(f"{name!r} is a folder. Give a file name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        if overwrite:
            _replace(path, data)
        elif not _create(path, data) and path.read_bytes() != data:
            raise ToolError(f"{name!r} exists. Choose another name, or set overwrite to true.")
    except OSError as error:
        raise ToolError(f"{name!r} cannot be written: {error.strerror}.") from None
    return {"path": path.relative_to(root).as_posix(), "bytes": len(data)}


def _create(path: Path, data: bytes) -> bool:
    """Whether the name was free. Of two calls at once, only one gets it."""
    try:
        path.touch(exist_ok=False)
    except FileExistsError:
        return False
    try:
        _replace(path, data)
    except OSError:
        path.unlink()
        raise
    return True


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".{uuid4().hex}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
