"""Text that is safe to show in a terminal, whatever a model or a tool put in it."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic_core import to_json

# Control characters, and the marks that make text read in another order.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 1000) -> str:
    line = printable(" ".join(text.split()))
    return line if len(line) <= width else f"{line[: width - 1]}…"


def as_json(value: Any) -> str:
    return printable(to_json(value, indent=2).decode())


def print_table(rows: Iterable[Sequence[str]]) -> None:
    for line in aligned(rows):
        print(line)


def aligned(rows: Iterable[Sequence[str]]) -> list[str]:
    """Columns that line up. The last is not padded, so that it may be long."""
    cells = [[one_line(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join([*map(str.ljust, first, widths), last]).rstrip() for *first, last in cells]
