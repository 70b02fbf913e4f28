"""Finding the rows of a sheet that add up its other rows, which a sum would count twice.

A total adds up the rows beside it and lacks their other fields. Where the rows have no other
fields to lack, the sum must be one that chance would hardly give.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

# These settle what the structure leaves open, and never set a row aside by themselves.
WORD = (
    "((grand|sub|zwischen|gesamt|sous|eind)[- ]?)?(totals?|totale|totaal|totalt|sum|summe|summa"
    "|suma|gesamt|ergebnis|razem|celkem|toplam|итого|всего|合计|合計|总计|小计|小計|합계)"
)
LABELLED = rf"(.{{1,40}} )?{WORD}([ :].{{0,30}})?"
_STATISTIC = re.compile("(average|avg|mean|median|min|max|minimum|maximum|count):?")
_MOST_STATISTICS = 5
_MOST_LEVELS_BACK = 50


@dataclass
class Lines:
    """One row that may be a total, or a stretch of rows that cannot be, added up."""

    sums: list[float]
    count: int  # of the rows that have a number
    line: int | None = None
    texts: list[str] = field(default_factory=list)  # its cells that are no numbers, each once
    lacks_fields: bool = False
    is_like_data: bool = False  # by its label, which comes again or is a code like the others

    @property
    def label(self) -> str:
        return " ".join(self.texts).lower()

    @property
    def is_named(self) -> bool:
        return any(re.fullmatch(f"{WORD}:?", text.lower()) for text in self.texts)

    @property
    def is_marked(self) -> bool:
        """Whether it has the looks of a total, whatever its numbers."""
        is_labelled = any(re.fullmatch(LABELLED, text.lower()) for text in self.texts)
        return self.lacks_fields or (is_labelled and len(self.texts) == 1)


@dataclass
class Totals:
    left_out: list[Lines] = field(default_factory=list)
    # Whether the last of them does not quite add up.
    is_off: bool = False
    # A row that was kept, and may be a total.
    doubtful: Lines | None = None


def find_totals(rows: list[Lines]) -> Totals:
    for count in range(min(_MOST_STATISTICS, max(len(rows) - 3, 0)), -1, -1):
        table, tail = rows[: len(rows) - count], rows[len(rows) - count :]
        if all(_is_statistic(row, table) for row in tail) and (found := _search(table)).left_out:
            found.left_out += tail
            return found
    for row, others in ((rows[-1], rows[:-1]), (rows[0], rows[1:])) if len(rows) > 2 else ():
        sums, terms = _added(others)
        is_plain = not row.is_like_data if len(row.texts) == 1 else not row.texts and terms > 2
        if terms > 1 and (is_plain or row.is_marked) and _matches(row, sums, terms):
            return Totals(doubtful=row)
    labelled = (row for row in rows if row.is_named or re.fullmatch(LABELLED, row.label))
    return Totals(doubtful=next((r for r in labelled if r.is_named or len(r.texts) == 1), None))


def _search(rows: list[Lines]) -> Totals:
    if found := _with_grand_total(rows) or _marked(rows) or _marked(rows[::-1]) or _alike(rows):
        return Totals(found)
    for row, others in ((rows[-1], rows[:-1]), (rows[0], rows[1:])):
        if _is_total(row, *_added(others)):
            return Totals([row])
    inner = _marked(rows[:-1])
    proven = set(map(id, inner))
    data = [row for row in rows[:-1] if id(row) not in proven]
    return Totals([*inner, rows[-1]], is_off=True) if _is_stale_total(rows[-1], data) else Totals()


def _with_grand_total(rows: list[Lines]) -> list[Lines]:
    """A last row that is half of all the others shows that these hold subtotals."""
    *body, last = rows
    sums, terms = _added(body)
    if len(last.texts) > 1 or last.is_like_data or terms < 5:
        return []
    if not _matches(last, [total / 2 for total in sums], terms):
        return []
    for ordered in (body, body[::-1]):  # a pivot table has them above their rows
        for least in (2, 1):
            found = _walk(ordered, lambda row: len(row.texts) < 2 or row.is_marked, least)
            closes = len(found) > 1 and found[-1][0] is ordered[-1]
            if closes and max(terms for _, terms in found) > 1:
                return [*(row for row, _ in found), last]
    return []


def _marked(rows: list[Lines]) -> list[Lines]:
    """The totals below their rows that have the looks of one."""
    found = _walk(rows, lambda row: row.is_marked, 1)
    # A repeat of one row proves little.
    if not found or max(terms for _, terms in found) < 2:
        return []
    totals = [row for row, _ in found]
    proven = set(map(id, totals))
    # Among many such rows a few add up by chance. Totals close the table, or all of them add up.
    suspects = [row for row in rows if row.is_marked and len(row.texts) < 2 and any(row.sums)]
    is_clean = bool(suspects) and all(id(row) in proven for row in suspects)
    if len(totals) == 1 and not _is_total(totals[0], totals[0].sums, found[0][1]):
        return []
    is_plain = len(totals) > 1 or bool(re.fullmatch(LABELLED, totals[0].label))
    return totals if totals[-1] is rows[-1] or (is_clean and is_plain) else []


def _alike(rows: list[Lines]) -> list[Lines]:
    """Subtotals that end with the table, and whose labels share a word that no other row has."""
    totals = [row for row, _ in _walk(rows, lambda row: len(row.texts) == 1, 2)]
    if len(totals) < 2 or totals[-1] is not rows[-1]:
        return []
    proven = set(map(id, totals))
    others = {word for row in rows if id(row) not in proven for word in row.label.split()}
    return totals if set.intersection(*(set(row.label.split()) for row in totals)) - others else []


def _walk(
    rows: list[Lines], may_be: Callable[[Lines], bool], least: int
) -> list[tuple[Lines, int]]:
    """Each row that adds up the rows since an earlier total, or all of them, and how many."""
    found: list[tuple[Lines, int]] = []
    sums, count = [0.0] * len(rows[0].sums) if rows else [], 0
    starts = [(sums, count)]
    for row in rows:
        terms = 0
        if row.line is not None and may_be(row):
            for before, skipped in (*starts[: -_MOST_LEVELS_BACK - 1 : -1], starts[0]):
                since = [now - then for now, then in zip(sums, before, strict=True)]
                if count - skipped >= least and _matches(row, since, count - skipped):
                    terms = count - skipped
                    break
        if terms:
            found.append((row, terms))
            starts.append((sums, count))
        else:
            sums, count = [a + b for a, b in zip(sums, row.sums, strict=True)], count + row.count
    return found


def _is_total(row: Lines, sums: list[float], terms: int) -> bool:
    if terms < (1 if row.is_named else 2) or not (matches := _matches(row, sums, terms)):
        return False
    # Round numbers add up by chance, as 1, 2 and 3 do.
    digits = (len(f"{abs(total):.2f}".replace(".", "").strip("0")) for total in matches)
    is_odd = sum(count for count in digits if count > 1) > 2
    is_telling = is_odd or (terms > 2 and max(map(abs, matches)) >= 10)
    if len(row.texts) > 1:
        is_short = row.is_named and len(row.texts) == 2
        return (row.is_marked and (is_telling or row.is_named)) or (is_short and is_telling)
    is_whole = len(matches) > 1 or len(matches) == sum(map(bool, row.sums))
    return row.is_marked or (bool(row.texts) and is_telling and is_whole and not row.is_like_data)


def _is_stale_total(row: Lines, data: list[Lines]) -> bool:
    """Whether a last row is a total that was typed in, rounded, or left behind by a filter."""
    sums, terms = _added(data)
    if terms < 2 or not row.is_marked or len(row.texts) > 1:
        return False
    margin = 0.05 if row.is_named else 0.02
    for at, value in enumerate(row.sums):
        largest = max(abs(one.sums[at]) / (one.count or 1) for one in data)
        is_near = abs(value - sums[at]) <= margin * abs(value) and abs(value) > largest
        if value and (is_near or (row.is_named and abs(value) > 1.5 * largest)):
            return True
    return False


def _is_statistic(row: Lines, table: list[Lines]) -> bool:
    """Whether a row below a total is the rows' average, their count or the like."""
    if len(row.texts) != 1:
        return False
    terms = max(sum(one.count for one in table) - 1, 1)
    pairs = zip(row.sums, table[-1].sums, strict=True)
    is_mean = any(value and abs(value - total / terms) < 0.006 for value, total in pairs)
    return is_mean or bool(_STATISTIC.fullmatch(row.label))


def _matches(row: Lines, sums: list[float], terms: int) -> list[float]:
    """Those of the row's numbers that are these sums, if at least half of them are."""
    given = [(value, total) for value, total in zip(row.sums, sums, strict=True) if value]
    # Each term may have been rounded to the cent.
    slack = min(0.005 * terms, 0.05) + 0.001 if row.is_marked else 0.001
    equal = [v for v, total in given if abs(v - total) <= min(slack, abs(v) / 200) + abs(v) * 1e-11]
    return equal if len(equal) * 2 >= len(given) else []


def _added(rows: list[Lines]) -> tuple[list[float], int]:
    columns = zip(*(row.sums for row in rows), strict=True)
    return [sum(column) for column in columns], sum(row.count for row in rows)
