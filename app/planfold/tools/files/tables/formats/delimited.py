"""The rows of a CSV file, as text."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, TextIO

from planfold.tools.files.tables.cells import Row
from planfold_graphs.errors import ToolError


def separator(text: TextIO) -> str:
    """The separator that cuts the most of the first lines into the same number of cells."""
    lines = [line for line in islice(text, 200) if line.strip()]
    text.seek(0)
    if lines and re.match(r"\s*<(!doctype|html|\?xml)", lines[0], re.I):
        raise ToolError("it holds a web page or XML, not a table. Export it again as CSV.")
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?\n?', lines[0], re.I)):
        return declared[1]

    def even_rows(mark: str) -> int:
        widths = [len(cells) for cells in _reader(iter(lines), mark, strict=False)]
        count = max(Counter(width for width in widths if width > 1).values(), default=0)
        return count if count * 3 > len(widths) or (count and widths[0] > 1) else 0

    # On a tie the comma loses: it is the one that also turns up inside numbers.
    best = max("\t;|,", key=even_rows)
    return best if even_rows(best) else ","


def csv_rows(text: TextIO, mark: str) -> Iterator[Row]:
    # Many programs that write tabs never quote, and a quote in their files is just a character.
    quoted = mark != "\t" or _quotes_pair_up(text, mark)
    latest, line = "", 0
    lines = (latest := one for one in text)
    reader = _reader(lines, mark, quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE)
    while True:
        try:
            for cells in reader:
                if line or not re.match("sep=", "".join(cells), re.I):
                    yield line + 1, cells
                line = reader.line_num
            return
        except csv.Error:
            line += 1
            if reader.line_num != line or not (cells := _with_bare_quotes(latest, mark)):
                raise ToolError(
                    f"line {line} has a quote that is not closed where its value ends. "
                    'Write a quote inside a value as "".'
                ) from None
            yield line, cells


def _with_bare_quotes(line: str, mark: str) -> list[str] | None:
    """The cells of a line in which one begins with a quoted word, as `"Big" box` does."""
    m = re.escape(mark)
    found = re.findall(rf' *(?:"((?:[^"]|"")*)" *|([^{m}]*)){m}', line.removesuffix("\n") + mark)
    if any(bare.startswith('"') and bare.count('"') % 2 for _, bare in found):
        return None
    return [bare or quoted.replace('""', '"') for quoted, bare in found]


def _reader(lines: Iterator[str], mark: str, strict: bool = True, **options: Any) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    return csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=strict, **options)


def _quotes_pair_up(text: TextIO, mark: str) -> bool:
    try:
        return all(cells is not None for cells in _reader(text, mark))
    except csv.Error:
        return False
    finally:
        text.seek(0)
