"""How plain text shows what was struck out, raised or set in a table."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_WIDEST = 200
# Readers put these around each run, and `finished` joins the runs that touch.
STRIKE, UNSTRIKE, RAISE, UNRAISE = "\ufdd0\ufdd1\ufdd2\ufdd3"
SWAPPED_MARKS = str.maketrans(
    STRIKE + UNSTRIKE + RAISE + UNRAISE, UNSTRIKE + STRIKE + UNRAISE + RAISE
)
_AMOUNT = re.compile(r"\W{0,3}([A-Z]{3} )?\d[\d.,' \xa0]*(\W{0,2}|\s?[^\W\d]{1,3}\.?)")


class Cell(NamedTuple):
    text: str
    columns: int = 1
    rows: int = 1


def marked(text: str, *, is_struck: bool, is_raised: bool) -> str:
    if is_raised and text.strip():
        text = RAISE + text + UNRAISE
    return STRIKE + text + UNSTRIKE if is_struck and text.strip() else text


def finished(text: str) -> str:
    text = re.sub(f"{UNSTRIKE}( ?){STRIKE}", r"\1", text).replace(UNRAISE + RAISE, "")
    text = re.sub(rf"( *){UNSTRIKE}", r"]\1", text) if UNSTRIKE in text else text
    text = re.sub(rf"{UNRAISE}(?=\d)", " ", text).replace(UNRAISE, "")
    return text.replace(STRIKE, "[struck out: ").replace(RAISE, "^")


def table_text(rows: Iterable[list[Cell]]) -> str:
    """A line for each row, with every cell under its heading.

    A label that spans rows is repeated in each. An amount is not, lest it be added twice.
    """
    lines: list[str] = []
    hanging: dict[int, Cell] = {}
    for cells in rows:
        line: list[str] = []
        waiting, above, hanging = cells[::-1], hanging, {}
        while waiting or above:
            at = len(line)
            cell = above.pop(at, None) or (waiting.pop() if waiting else Cell(""))
            text = " ".join(cell.text.split())
            line += [text, *[""] * (min(cell.columns, _WIDEST - at) - 1)]
            above = {column: one for column, one in above.items() if column >= len(line)}
            if cell.rows > 1 and at < _WIDEST:
                again = "(merged with above)" if at and _AMOUNT.fullmatch(text) else text[:200]
                hanging[at] = Cell(again, cell.columns, cell.rows - 1)
        lines.append(" | ".join(line).rstrip() if any(line) else "")
    return "".join(f"{line}\n" for line in lines if line)
