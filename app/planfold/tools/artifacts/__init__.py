"""`export` and `chart`, which make files that belong to the run."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from typing import IO, Any, Literal
from unicodedata import normalize

from planfold_graphs.basics.limits import MB
from planfold_graphs.errors import ToolError
from planfold_graphs.tools.file_store import Artifact
from planfold_graphs.tools.tool import ToolContext, tool

Rows = list[dict[str, Any]]
_MEDIA_TYPES = {
    ".csv": "text/csv",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    ".json": "application/json",
    ".svg": "image/svg+xml",
    ".png": "image/png",
}
# What some system would not take in a file's name, or would take for a path or a device.
_UNFIT = re.compile(r'[\\/:*?"<>|]|^(?:[.~ ]|(?=(?:con|prn|aux|nul|com\d|lpt\d)\.))', re.I)
_LONGEST_NAME = 200


def _export(rows: Rows, name: str, context: ToolContext) -> Artifact:
    """Make a .xlsx, .csv or .json file for the user. Give rows as a reference, such as ${s1}."""
    from planfold.tools.artifacts.tables import WRITERS

    name, suffix = _named(name, list(WRITERS), context)
    if not rows:
        context.notes.append("There were no rows, so the file is empty.")
    return _kept(name, suffix, context, lambda file: WRITERS[suffix](rows, file, context.notes))


def _chart(
    rows: Rows,
    kind: Literal["bar", "line", "scatter", "pie"],
    x: str,
    y: str | list[str],
    name: str,
    context: ToolContext,
    title: str = "",
) -> Artifact:
    """Draw rows as a .svg or .png chart for the user. x and y name columns; y holds numbers."""
    from planfold.tools.artifacts.drawing import draw
    from planfold.tools.artifacts.points import Points

    name, suffix = _named(name, [".svg", ".png"], context)
    points = Points.of(rows, kind, x, [y] if isinstance(y, str) else y, context.notes)
    return _kept(
        name, suffix, context, lambda file: draw(points, title, suffix, file, context.notes)
    )


MAKERS = [
    replace(tool(function, name=name), makes_artifact=True)
    for name, function in (("export", _export), ("chart", _chart))
]


def _named(given: str, suffixes: Sequence[str], context: ToolContext) -> tuple[str, str]:
    """A name that can be saved anywhere, since it may be made of data such as a time."""
    line = "".join(c if c.isprintable() else " " for c in normalize("NFC", given))
    name = _UNFIT.sub("_", line.strip())
    suffix = next((one for one in suffixes if name.lower().endswith(one)), None)
    if suffix is None or len(name.encode()) > _LONGEST_NAME:
        ends = " or ".join(suffixes)
        raise ToolError(f"name must end in {ends}, and have up to {_LONGEST_NAME} bytes.")
    if name != given:
        context.notes.append(f"It is named {name}, which any system can save.")
    return name, suffix


def _kept(
    name: str, suffix: str, context: ToolContext, write: Callable[[IO[bytes]], None]
) -> Artifact:
    if context.file_store is None:
        raise ToolError("A file can only be made in a run that is stored.")
    with SpooledTemporaryFile(MB) as file:
        write(file)
        size = file.tell()
        id_ = context.file_store.keep(context.owner, context.run_id, name, file)
    return {"name": name, "media_type": _MEDIA_TYPES[suffix], "bytes": size, "id": id_}
