"""The cells of a CSV file or a sheet, which are all text until their columns are typed."""

import re
from typing import Literal

Cells = list[str]
Row = tuple[int, Cells]  # with its line number

# In a column of numbers or dates these mean "no value". In one of text, NA may be Namibia.
MISSING = (
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", "\\n", "n/a", "na", "nan", "none", "null"),
    *("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"),
)
# Stands between a number and the unit that its format shows.
UNIT = "\x1f"
HOURS = "hours"
CODE_NAME = re.compile(r"(?i:(code|zip|phone|fax|sku|version|\bid|_id)$)|[a-z]I[dD]$")
YEAR = re.compile(r"(19|20)\d\d")
_NUMBER = re.compile(
    rf"[-+\u2212($€£¥₹ ]*\d[\d.,' \xa0\u202f]*([eE][-+]?\d+)?[-)%$€£ \xa0]*({UNIT}.*)?"
)
_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{2,4}([ T]\d.*)?")


class Covered(str):
    """An empty cell that a merged cell covers."""

    text: str  # of the merged cell
    is_below: bool  # or else it is to the right

    @classmethod
    def by(cls, text: str, *, is_below: bool) -> "Covered":
        cell = cls()
        cell.text, cell.is_below = text, is_below
        return cell


def kind(cell: str) -> Literal["missing", "date", "number", "text"]:
    cell = cell.strip()
    if not cell or cell.lower() in MISSING:
        return "missing"
    return "date" if _DATE.fullmatch(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def is_value(cell: str) -> bool:
    return kind(cell) in ("number", "date")


def has_values(cells: Cells) -> bool:
    return any(map(is_value, cells))


def filled(cells: Cells) -> int:
    return sum(1 for cell in cells if cell.strip())


def is_label(cells: Cells) -> bool:
    """Whether the row is one of an export's details, such as `Printed:,2024-05-01`."""
    return filled(cells) == 2 and cells[0].strip().endswith(":") and not cells[1].endswith(":")


def code_shape(cell: str) -> str:
    """What codes of one series, or addresses, have in common. Empty for plain words."""
    if "@" in cell:
        return "@"
    shape = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell.strip()))
    return shape if "9" in shape else ""


def excerpt(rows: list[Row]) -> str:
    texts = (" ".join(" ".join(cells).split()) for _, cells in rows)
    return repr(" / ".join(texts)[:120])
