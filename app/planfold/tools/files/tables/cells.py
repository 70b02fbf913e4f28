"""The cells of a CSV file or a sheet, which are all text until their columns are typed."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

Cells = list[str]
Row = tuple[int, Cells]  # with its line number

# In a column of numbers or dates these mean "no value". In one of text, NA may be Namibia.
MISSING = (
    *("-", "--", "\N{EN DASH}", "\N{EM DASH}", "\\n", "n/a", "na", "nan", "none", "null"),
    *(".", "..", "...", "\N{HORIZONTAL ELLIPSIS}", ":", "$ -", "$-", "- €", "£-"),
    *("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"),
)
# Stands between a number and the unit that its format shows.
UNIT = "\x1f"
HOURS = "hours"
PERCENTAGE = "is shown as a percentage: 0.075 is 7.5%"
CODE_NAME = re.compile(r"(?i:(code|zip|phone|fax|sku|version|\bid|_id)$)|[a-z]I[dD]$")
YEAR = re.compile(r"(19|20)\d\d")
CURRENCY_SIGNS = "$£¥฿円元원\u20a0-\u20bf\uff04\uffe1\uffe5\uffe6"
CURRENCY_BEFORE = r"(?:[A-Z]{3}|kr|Rs|Fr|Rp)\.?"
CURRENCY_AFTER = "[A-Za-z\xc0-\u024f\u0400-\u04ff]{2,4}[.]?"
_FIGURE = r"\d[\d.,'\u2019\s]*"
_NUMBER = re.compile(
    rf"[-+\u2212\u2013( ]*([A-Z]{{0,2}}[{CURRENCY_SIGNS}][-(\s]*)?{_FIGURE}([eE][-+]?\d+)?"
    rf"[-)%{CURRENCY_SIGNS}\s]*({UNIT}.*)?"
    rf"|-?({CURRENCY_BEFORE}\s-?{_FIGURE}[.,]\d\d|{_FIGURE}[.,]\d\d\s{CURRENCY_AFTER})"
)
_DATE = re.compile(
    r"\d{1,4}([-/ ]|[.年년] ?)(\d{1,2}|[A-Za-z]{3,9})([-/ ]|[.月월] ?)"
    r"(\d{2,4}|\d(?=[.日일]))[.日일]?([ T]\d.*)?"
)


class Covered(str):
    """An empty cell that a merged cell covers."""

    text: str  # of the merged cell
    is_below: bool  # or else it is to the right

    @classmethod
    def by(cls, text: str, *, is_below: bool) -> "Covered":
        cell = cls()
        cell.text, cell.is_below = text, is_below
        return cell


@dataclass(frozen=True)
class Marks:
    """What a sheet shows of its rows, by their line."""

    bold: set[int] = field(default_factory=set)
    # The column of a formula that adds up the cells above or below it.
    sums: dict[int, int] = field(default_factory=dict)
    has_merges: bool = False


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


@lru_cache(maxsize=10_000)
def code_shape(cell: str) -> str:
    """What codes of one series, or addresses, have in common. Empty for plain words."""
    if "@" in cell:
        return "@"
    shape = re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell.strip()))
    return shape if "9" in shape else ""


def excerpt(rows: list[Row]) -> str:
    texts = (" ".join(" ".join(cells).split()) for _, cells in rows)
    return repr(" / ".join(texts)[:120])
