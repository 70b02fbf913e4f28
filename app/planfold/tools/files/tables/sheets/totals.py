"""Finding the rows of a sheet that add up its other rows, which a sum would count twice.

A total adds up the rows beside it and lacks their other fields. Each way of taking some rows for
totals gets odds, as a power of ten, from its arithmetic and its looks, less the number of rows
that could have added up by chance. The best is left out if it is likely, and else only named.
"""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from heapq import nlargest
from operator import truediv

from planfold.tools.files.tables.cells import code_shape
from planfold.tools.files.tables.sheets.sums import Lines, Match, Walk

# These settle what the structure leaves open, and never set a row aside by themselves.
WORD = (
    "((grand|sub|zwischen|gesamt|sous|eind)[- ]?)?(totals?|totale|totaal|totalt|sum|summe|summa"
    "|suma|gesamt|ergebnis|razem|celkem|toplam|итого|всего|合计|合計|总计|小计|小計|합계)"
)
LABELLED = rf"(.{{1,40}} )?{WORD}([ :].{{0,30}})?"
_NAMED, _LABELLED = re.compile(f"{WORD}:?", re.I), re.compile(LABELLED, re.I)
_LIKELY, _POSSIBLE = 1.7, 0.35
_MOST_BELOW = 6
_MOST_LABEL_COLUMNS = 6


@dataclass
class Totals:
    left_out: list[Lines] = field(default_factory=list)
    # Whether the last of them does not quite add up.
    is_off: bool = False
    # Rows that were kept, and may be totals.
    doubtful: list[Lines] = field(default_factory=list)


@dataclass
class _Account:
    """One way of taking some rows for totals."""

    matches: list[Match]
    below: list[Lines]  # the average, the count and the like
    odds: float
    is_closed: bool  # whether no other row follows its last total
    has_own_fields: bool  # as a payment has that settles several bills

    @property
    def rows(self) -> list[Lines]:
        return [*(match.row for match in self.matches), *self.below]


def find_totals(rows: list[Lines], *, has_number_key: bool) -> Totals:
    """`has_number_key` says that the first column holds numbers, which may be the rows' ids."""
    rows = [row for row in rows if any(row.sums)]
    if len(rows) < 2:
        return Totals()
    accounts = sorted(_accounts(rows, has_number_key), key=lambda one: one.odds, reverse=True)
    likely = (one for one in accounts if one.odds >= _LIKELY and not one.has_own_fields)
    if best := next(likely, None):
        found = Totals(best.rows, not best.matches[-1].is_exact)
        if best.is_closed:
            return found
    else:
        found = Totals()
    gone = set(found.left_out)
    kept = [row for row in rows if row not in gone]
    if summary := _summary(kept):
        return Totals([*found.left_out, *summary])
    if _is_named(kept[-1]) and len(_labels(kept[-1])) == 1 and _stands_out(kept):
        return Totals([*found.left_out, kept[-1]], is_off=True)
    possible = accounts[0].rows if accounts and accounts[0].odds >= _POSSIBLE else []
    found.doubtful = [row for row in possible if row not in gone] or _suspects(kept)
    return found


def _accounts(rows: list[Lines], has_number_key: bool) -> Iterator[_Account]:
    looks = _Looks(rows, has_number_key)
    families = _families(rows)
    for is_above in (False, True):  # a pivot table has its totals above their rows
        for ordered, outer in _orders(rows, is_above):
            walk, size = Walk(ordered), len(ordered)
            for number, family in enumerate(families):
                places = [at for at, row in enumerate(ordered) if row in family or at == size - 1]
                for least in (2, 1):
                    matches = list(walk.matches(places, least, is_lenient=number > 0))
                    if matches and (account := looks.account(ordered, matches, len(places), outer)):
                        account.odds -= 0.5 * is_above
                        account.has_own_fields |= is_above and not any(
                            match.is_exact or looks.is_marked(match.row) for match in matches
                        )
                        yield account


def _orders(rows: list[Lines], is_above: bool) -> Iterator[tuple[list[Lines], Lines | None]]:
    """With the grand total, if it may stand at the other end than the subtotals."""
    yield rows[::-1] if is_above else rows, None
    others, outer = (rows[-2::-1], rows[-1]) if is_above else (rows[1:], rows[0])
    columns = zip(outer.sums, *(row.sums for row in others), strict=True)
    # With one level of subtotals it is half of all the others.
    if len(others) > 3 and any(1 < sum(rest) / value < 6 for value, *rest in columns if value):
        yield others, outer


def _families(rows: list[Lines]) -> list[frozenset[Lines]]:
    """The rows among which totals are looked for: all, and then those that look alike."""
    singles = [row for row in rows if row.line is not None]
    labelled = {row for row in singles if _is_labelled(row)}
    families = [set(singles), labelled, {row for row in singles if row.is_set_off} | labelled]
    scales = [sum(map(abs, column)) or 1 for column in zip(*(r.sums for r in rows), strict=True)]
    largest = nlargest(2, singles, lambda row: max(map(truediv, map(abs, row.sums), scales)))
    for column in sorted({0}.union(*(row.texts for row in singles)))[:_MOST_LABEL_COLUMNS]:
        lacking = {row for row in singles if column not in row.filled}
        families.append(lacking | labelled)
        for label in {row.texts.get(column) for row in (*rows[:2], *rows[-2:], *largest)} - {None}:
            if len(alike := {row for row in singles if row.texts.get(column) == label}) > 1:
                families.append(alike | lacking)
    for outer, body in ((rows[-1], rows[:-1]), (rows[0], rows[1:])):
        families += [_heads(ordered, outer) for ordered in (body, body[::-1])]
    narrow = (frozenset(one) for one in families[1:] if len(one) * 3 <= len(rows) * 2)
    return [frozenset(singles), *dict.fromkeys(narrow)]


def _heads(rows: list[Lines], grand: Lines) -> set[Lines]:
    """If `grand` is half of the rows: those that part them into groups, each after its total."""
    at = max(range(len(grand.sums)), key=lambda at: abs(grand.sums[at]))
    if abs(sum(row.sums[at] for row in rows) - 2 * grand.sums[at]) > 0.001:
        return set()
    heads, owed = set(), 0.0
    for row in rows:
        if abs(owed) > 0.001:
            owed -= row.sums[at]
        else:
            heads.add(row)
            owed = row.sums[at]
    is_grouped = 1 < len(heads) < len(rows) / 2 and all(row.line for row in heads)
    return heads if is_grouped and abs(owed) <= 0.001 else set()


class _Looks:
    """How a row differs from the table's other rows."""

    def __init__(self, rows: list[Lines], has_number_key: bool) -> None:
        self._rows, self._has_number_key = rows, has_number_key
        self._count = sum(row.count for row in rows)
        self._fields = {0}.union(*(row.texts for row in rows))
        self._traits = Counter[object]()
        for row in rows:
            self._traits.update(dict.fromkeys(_traits(row), row.count))

    def is_marked(self, row: Lines) -> bool:
        lacks = any(self._traits[at] * 2 > self._count for at in self._fields - row.filled)
        return lacks or _is_named(row)

    def account(
        self, rows: list[Lines], matches: list[Match], tried: int, outer: Lines | None
    ) -> _Account | None:
        if outer:
            totals = {match.row for match in matches}
            whole = Walk([*(row for row in rows if row not in totals), outer])
            grand = list(whole.matches([len(whole.rows) - 1], 2, is_lenient=False))
            if not grand:
                return None
            matches = [*matches, *grand]
        others = self._traits.copy()
        others.subtract(trait for match in matches for trait in _traits(match.row))
        weighed = [self._weigh(match, others, self._count - len(matches)) for match in matches]
        # The last may have added up by chance, as no later total vouches for them.
        while len(matches) > 1 and not outer and (weighed[-1][0] < _POSSIBLE or weighed[-1][1]):
            if all(has_own for _, has_own in weighed) or matches[-1].terms == 1:
                break
            matches, weighed = matches[:-1], weighed[:-1]
        last = matches[-1 - bool(outer)].row
        below = rows[rows.index(last) + 1 :]
        totals = {match.row for match in matches}.union(below)
        is_closed = len(below) <= _MOST_BELOW and all(
            _is_statistic(row, [one for one in rows if one not in totals]) for row in below
        )
        chosen = len(matches) - bool(outer) - (not below)
        choices = math.log10(math.comb(max(tried - 1, chosen), chosen))
        odds = sum(odds for odds, _ in weighed) - choices + (len(below) if is_closed else -1)
        odds += 0.5 * len(matches) * _share_a_word(matches, [r for r in rows if r not in totals])
        has_own_fields = any(has_own for _, has_own in weighed)
        return _Account(matches, below if is_closed else [], odds, is_closed, has_own_fields)

    def _weigh(self, match: Match, others: Counter[object], count: int) -> tuple[float, bool]:
        """Its odds, and whether it has fields of its own. A label is none, nor is its group's."""
        row, first, last = match.row, match.first, match.last
        own = {
            at: text
            for at, text in row.texts.items()
            if first.texts.get(at) != text or last.texts.get(at, text) != text
        }
        has_id = self._has_number_key and bool(row.sums[0]) and 0 not in match.columns
        labels = len(set(own.values())) + (has_id and row.sums[0] != last.sums[0])
        # The share of the other rows that have what it lacks.
        having = max((others[at] / count for at in self._fields - row.filled), default=0)
        lacks = having >= 0.8
        shapes = {at: code_shape(text) for at, text in own.items()}
        is_like_data = any(
            others[at, text] or (shapes[at] and others[at, shapes[at], "shape"])
            for at, text in own.items()
        )
        is_unlike = any(others[at] == count and not others[at, "", "shape"] for at in own)
        is_unlike = is_unlike and not is_like_data
        word = 1.5 if _is_named(row) else 1.2 * any(map(_LABELLED.fullmatch, own.values()))
        looks = (1.5 if having == 1 or is_unlike else 0.4 * lacks) + (
            word if labels < 2 else word / 3
        )
        looks += 1.2 * (row.is_set_off and others["set off"] * 4 <= count)
        # An amount that other rows have too is a usual one, however many digits it has.
        again = min(others[at, row.sums[at]] + others[at, -row.sums[at]] for at in match.columns)
        sums = min(match.odds, math.log10(count / again) - 0.3) if again > 1 else match.odds
        odds = sums + looks - 1.5 * is_like_data - 0.7 * match.is_stale
        if lacks and labels < 3 and not (is_like_data and match.is_stale):
            return odds - 0.5 * (labels > 1), False
        is_vouched_for = labels == 2 and _is_named(row) and match.odds >= _LIKELY
        is_plain = labels < 2 and not is_like_data and len(row.filled) > 1
        is_proven = looks > 1 or (not match.is_stale and (match.is_exact or match.terms > 2))
        return odds, not ((is_plain or is_vouched_for) and is_proven)


def _traits(row: Lines) -> Iterator[object]:
    yield from row.filled
    yield from enumerate(row.sums if row.line else ())
    for at, text in row.texts.items():
        yield at, text
        yield at, code_shape(text), "shape"
    if row.line is None:  # of whose labels nothing is known
        yield from ((at, "", "shape") for at in row.filled - row.texts.keys())
    if row.is_set_off:
        yield "set off"


def _share_a_word(matches: list[Match], others: list[Lines]) -> bool:
    """Whether the labels of several totals have a word that no other row has."""
    words = [set(" ".join(match.row.texts.values()).split()) for match in matches]
    shared = set.intersection(*words) if len(words) > 1 else set()
    return bool(shared and shared - {w for row in others for t in _labels(row) for w in t.split()})


def _labels(row: Lines) -> set[str]:
    return set(row.texts.values())


def _is_named(row: Lines) -> bool:
    return any(map(_NAMED.fullmatch, row.texts.values()))


def _is_labelled(row: Lines) -> bool:
    return any(map(_LABELLED.fullmatch, row.texts.values()))


def _is_statistic(row: Lines, data: list[Lines]) -> bool:
    """Whether its numbers are the average of the rows, their count, or the least or the most."""
    count = sum(one.count for one in data)
    columns = zip(row.sums, *(one.sums for one in data), strict=True)
    return len(_labels(row)) == 1 and all(
        value in (0, count, min(values), max(values))
        or abs(value - sum(values) / count) <= (0.5 if value.is_integer() else 0.051)
        for value, *values in columns
    )


def _lacking_at_end(rows: list[Lines]) -> list[Lines]:
    """The last rows, as far as they lack a label that all the rows above have."""
    for column in rows[0].texts.keys() - rows[-1].filled:
        end = next(at for at, row in enumerate(rows) if column not in row.filled)
        if end > 1 and not any(column in row.filled for row in rows[end:]):
            return rows[end:]
    return []


def _summary(rows: list[Lines]) -> list[Lines]:
    """Rows below the table that give its sum again, by group."""
    tail = _lacking_at_end(rows)
    if len(tail) < 2 or any(row.line is None for row in tail):
        return []
    whole = Lines([sum(column) for column in zip(*(row.sums for row in tail), strict=True)])
    body = rows[: -len(tail)]
    found = Walk([*body, whole]).matches([len(body)], len(tail) + 1, is_lenient=False)
    return tail if any(one.is_exact and one.odds >= _LIKELY for one in found) else []


def _stands_out(rows: list[Lines]) -> bool:
    """Whether the last row is far larger than any other, as a total that is out of date is."""
    *body, last = rows
    sizes = zip(
        last.sums, *([value / row.count for value in row.sums] for row in body), strict=True
    )
    return len(body) > 1 and any(abs(value) > 1.5 * max(map(abs, rest)) for value, *rest in sizes)


def _suspects(rows: list[Lines]) -> list[Lines]:
    """Rows that look like totals, though they do not add up."""
    last, tail = rows[-1], _lacking_at_end(rows)
    is_apart = last.is_set_off and not any(row.is_set_off for row in rows[1:-1])
    is_new = not any(_labels(last) & _labels(row) for row in rows[:-1])
    if (tail or is_apart) and is_new and (_stands_out(rows) or _is_statistic(last, rows[:-1])):
        return [last]
    return [
        row
        for row in rows
        if row.line is not None and (_is_named(row) or (len(row.texts) == 1 and _is_labelled(row)))
    ]
