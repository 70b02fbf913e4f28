"""Writing a file into the output folder."""

from pathlib import Path
from uuid import uuid4

from typing_extensions import TypedDict

from planfold.tools.files.folder import confine
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.context import ToolContext
from planfold_graphs.tools.file_store import Artifact

_NOT_TEXT = {".docx", ".parquet", ".pdf", ".png", ".pptx", ".sqlite", ".xls", ".xlsx", ".zip"}


class Written(TypedDict):
    path: str
    bytes: int


def write(
    root: Path, name: str, content: str | Artifact, context: ToolContext, *, overwrite: bool
) -> Written:
    path = confine(root, name)
    data = _bytes(content, path.suffix.lower(), context)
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


def _bytes(content: str | Artifact, suffix: str, context: ToolContext) -> bytes:
    store = context.file_store
    if not isinstance(content, str):
        if Path(content["name"]).suffix.lower() != suffix:
            raise ToolError(f"The path must have the same extension as {content['name']}.")
        assert store is not None
        return b"".join(store.artifact(context.owner, content["id"]))
    is_name = content.lower().endswith(suffix) and len(content) < 256 and content.isprintable()
    if suffix and is_name and store and store.has_made(context.run_id, content):
        raise ToolError(f"content is only the name {content}. Refer to its step's whole result.")
    if suffix in _NOT_TEXT:
        fix = "Use .md, .csv or .html, or give the result of export or chart as content."
        raise ToolError(f"Only text can be written, not {suffix}. {fix}")
    return content.encode(errors="replace")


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
