"""Which rows equal a sum of the rows before them, and how unlikely that is by chance."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, compress
from operator import add, sub

_MOST_LEVELS_BACK = 50
_MOST_TERMS_SEEN = 20
# How far a total may be from its sum, if it was typed in or not brought up to date.
_MARGIN = 0.02
_CLOSE = partial(math.isclose, rel_tol=_MARGIN)


@dataclass(eq=False)
class Lines:
    """One row that may be a total, or a stretch of rows that cannot be, added up."""

    sums: list[float]
    count: int = 1
    line: int | None = None
    # By column, its cells that are no numbers. Of a stretch, those that all of its rows share.
    texts: dict[int, str] = field(default_factory=dict)
    filled: frozenset[int] = frozenset()
    is_set_off: bool = False  # by an empty row, or in bold


@dataclass
class Match:
    row: Lines
    first: Lines  # of the rows that it adds up
    last: Lines
    terms: int
    # The odds against chance, as a power of ten.
    odds: float
    columns: list[int]  # among the numbers, those that add up
    is_exact: bool
    is_stale: bool  # further from the sum than rounding explains


class Walk:
    """Rows in the order in which a total follows its terms."""

    def __init__(self, rows: list[Lines]) -> None:
        self.rows = rows
        zeros = [0.0] * len(rows[0].sums)
        self._sums = list(accumulate((row.sums for row in rows), _plus, initial=zeros))
        self._counts = list(accumulate((row.count for row in rows), initial=0))
        # For each row, the first of those before it that begin with the same label.
        self._groups = [0]
        for at in range(1, len(rows)):
            is_same = rows[at].texts.get(0) in (None, rows[at - 1].texts.get(0))
            self._groups.append(self._groups[-1] if is_same else at)

    def matches(self, places: list[int], least: int, *, is_lenient: bool) -> Iterator[Match]:
        """The rows at `places` that add up `least` rows or more. Totals are no terms.

        The terms begin at the top, after an earlier total or, if lenient, with a group's label.
        """
        taken, found = self._sums[0], set[int]()
        starts = [(0, taken, 0)]

        def start(at: int) -> tuple[int, list[float], int]:
            return at, list(map(sub, self._sums[at], taken)), self._counts[at] - len(found)

        for at in filter(None, places):
            row, (_, sums, count) = self.rows[at], start(at)
            tried = starts[: -_MOST_LEVELS_BACK - 1 : -1] + starts[:1] * (
                len(starts) > _MOST_LEVELS_BACK
            )
            if is_lenient and self._groups[at - 1] > starts[-1][0]:
                tried.append(start(self._groups[at - 1]))
            may_be_off = is_lenient or at == len(self.rows) - 1
            best = None
            for top, before, skipped in tried:
                since, terms = list(map(sub, sums, before)), count - skipped
                if terms >= least and _is_near(row.sums, since):
                    seen = self._terms(top, at, found)
                    match = _match(row, seen, since, terms, may_be_off=may_be_off)
                    best = match if match and (not best or match.odds > best.odds) else best
            if best:
                best.odds -= math.log10(min(len(starts), _MOST_LEVELS_BACK)) / 2
                yield best
                found.add(at)
                taken = _plus(taken, row.sums)
                starts.append((at + 1, sums, count))

    def _terms(self, top: int, end: int, totals: set[int]) -> list[Lines]:
        """The first and the last few."""
        back = (at for at in range(end - 1, top - 1, -1) if at not in totals)
        last = [at for at, _ in zip(back, range(_MOST_TERMS_SEEN), strict=False)]
        first = next(at for at in range(top, end) if at not in totals)
        return [self.rows[at] for at in sorted({first, *last})]


def _plus(one: list[float], other: list[float]) -> list[float]:
    return list(map(add, one, other))


def _is_near(values: list[float], sums: list[float]) -> bool:
    return any(map(_CLOSE, filter(None, values), compress(sums, values)))


def _match(
    row: Lines, seen: list[Lines], sums: list[float], terms: int, *, may_be_off: bool
) -> Match | None:
    """A total's other numbers may be averages, rates or a year, which are like the terms."""
    odds: dict[int, float] = {}
    shares: dict[float, float] = {}
    alike = wrong = exact = rounded = 0
    size = 0.0
    for at, (value, total) in enumerate(zip(row.sums, sums, strict=True)):
        values, gap = [one.sums[at] for one in seen if one.sums[at]], abs(value - total)
        if not value or (terms > 1 and set(values) == {value} and gap):
            continue
        is_exact = gap <= min(0.001, abs(value) / 1000) + abs(value) * 1e-11
        if is_exact or (may_be_off and terms > 1 and gap <= _MARGIN * abs(value)):
            step = 1 if all(one.is_integer() for one in (value, *values)) else 0.01
            exact, rounded = exact + is_exact, rounded + (gap <= step * (terms + 1) / 2)
            is_copy = terms == 1 or (terms == len(seen) and len(values) < 2)
            odds[at] = 0 if is_copy else _odds_of_digits(total, values, gap)
            # A column that follows from another, as a tax does from a price, proves no more.
            share = round(seen[0].sums[at] / total, 2)
            shares[share] = max(shares.get(share, 0), odds[at])
            size = max(size, 0 if is_copy else _odds_of_size(total, seen, at))
        elif 0.3 < (ratio := value * terms / (total or math.inf)) < 3:
            alike += terms == 1 or abs(ratio - 1) > 0.01
        else:
            wrong += 1
    if len(odds) < max(wrong, 1) or (terms == 1 and (alike or wrong)):
        return None
    whole = sum(shares.values()) + size - 0.7 * alike - wrong
    return Match(row, seen[0], seen[-1], terms, whole, list(odds), exact == len(odds), not rounded)


def _odds_of_size(total: float, seen: list[Lines], column: int) -> float:
    """Few rows are as large as three others together."""
    usual = sum(abs(one.sums[column]) for one in seen) / sum(one.count for one in seen)
    times = abs(total) / (usual or math.inf)
    return 0.1 if times <= 2.01 else 1 + 2 * math.log10(min(times, 30) / 3)


def _odds_of_digits(total: float, values: list[float], gap: float) -> float:
    """Round numbers add up by chance, as 100, 200 and 300 do."""
    if total in (50, 0.5):  # a share of one half equals the other shares together
        return 0.3
    unit = math.gcd(*(round(value * 10_000) for value in (total, *values))) / 10_000
    odds = math.log10(max(abs(total) / max(unit, 3 * gap, 1e-4), 1))
    return odds * 0.6 if abs(total) < 10 and unit >= 1 else odds
