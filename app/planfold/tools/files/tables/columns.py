"""Telling the type of a column of text from every one of its values.

A column gets a type only if each value fits one way of reading it. Where a value does not fit,
or two readings disagree, the column stays text and a note says why.
"""

import re
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from planfold.tools.files.tables.cells import (
    CODE_NAME,
    CURRENCY_AFTER,
    CURRENCY_BEFORE,
    CURRENCY_SIGNS,
    MISSING,
    PERCENTAGE,
)
from planfold.tools.files.tables.table import literal, quote, quote_if_needed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SAMPLE = 200
# East Asian keyboards type these in full width. Arabic, Persian, Devanagari, Bengali and Thai have
# digits of their own.
_FIGURES = "+,-./:.," + "0123456789" * 6
_OTHER_FIGURES = "\uff0b\uff0c\uff0d\uff0e\uff0f\uff1a\u066b\u066c" + "".join(
    chr(zero + n) for zero in (0xFF10, 0x660, 0x6F0, 0x966, 0x9E6, 0xE50) for n in range(10)
)


@dataclass(frozen=True)
class Reading:
    name: str
    pattern: str  # for both RE2 and Python
    sql: str  # in which @ stands for the text

    def of(self, text: str) -> str:
        return self.sql.replace("@", text)


@dataclass(frozen=True)
class Column:
    sql: str
    note: str = ""
    doubtful: bool = False


def _number(name: str, point: str, group: str) -> Reading:
    p, g = re.escape(point), re.escape(group)
    whole = (
        rf"0|[1-9]\d{{0,14}}|[1-9]\d{{0,2}}(({g}\d{{3}}){{1,4}}|({_OTHER_GROUP}\d{{3}}){{1,4}})"
        rf"|[1-9]\d?({g}\d\d){{1,4}}{g}\d{{3}}"  # lakh and crore
    )
    # 12E3 could be a code.
    digits = rf"(({whole})({p}(\d+|-))?|{p}\d+|\d+{p}\d+[eE][-+]?\d+|\d+[eE][-+]\d+)"
    # A word is a unit only beside cents: `Bus 12` and `4 kg` stay text.
    cents = rf"({whole}){p}\d\d"
    amount = (
        rf"(({_CURRENCY}{_GAP}?{_MINUS}?)?{digits}({_GAP}?({_CURRENCY}|%))?"
        rf"|{CURRENCY_BEFORE}{_GAP}{_MINUS}?{cents}|{cents}{_GAP}{CURRENCY_AFTER})"
    )
    pattern = rf"({_MINUS}|\+)?{amount}|({_CURRENCY}{_GAP}?)?\({amount}\)|{amount}-"
    figures = f"regexp_extract(@, '{p}?[0-9](.*[0-9])?')"
    bare = f"replace(regexp_replace({figures}, '[^-+0-9eE{point}]', '', 'g'), ',', '.')"
    sign = f"if(regexp_matches(@, '^[^0-9]*(\\(|{_MINUS})|[^{point}]-$'), -1, 1)"
    scaled = f"{bare} || if(contains(@, '%'), 'e-2', '')"
    return Reading(name, pattern, f"({sign} * TRY_CAST({scaled} AS DOUBLE))")


def _date(name: str, pattern: str, *formats: str) -> Reading:
    times = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S %f", " %I:%M %p", " %I:%M:%S %p")
    listed = ", ".join(f"'{day}{time}'" for day in formats for time in times)
    spaced = (
        r"regexp_replace(regexp_replace(@, '(\d)T(\d)', '\1 \2'), '[-/., 年月日년월일]+', ' ', 'g')"
    )
    spaced = rf"trim(regexp_replace({spaced}, '(\d)([AaPp][Mm])', '\1 \2'))"
    time = r"(,?[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm])?)?"
    return Reading(name, f"({pattern}){time}", f"try_strptime({spaced}, [{listed}])")


_CURRENCY = f"(?:[A-Z]{{1,2}}[$]|[{CURRENCY_SIGNS}])"
_GAP = "[ \xa0\u202f]"
_OTHER_GROUP = "['\u2019 \xa0\u2009\u202f]"
_MINUS = "[-\N{MINUS SIGN}\N{EN DASH}]"
_UNIT = f"{_CURRENCY}|%|{CURRENCY_BEFORE}{_GAP}|{_GAP}{CURRENCY_AFTER}"
_ISO_DAY, _ISO_TIME = r"\d{4}-\d\d-\d\d", r"[ T]\d\d:\d\d:\d\d(\.\d+)?"
_MONTH = r"[A-Za-z]{3,9}\.?"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"

# A long number after a plus is a phone number.
_WHOLE = Reading("whole", r"-?(0|[1-9]\d{0,17})|\+[1-9]\d{0,5}", "TRY_CAST(@ AS BIGINT)")
_PLAIN = Reading(
    "point", r"-?(0|[1-9]\d{0,14})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?", "TRY_CAST(@ AS DOUBLE)"
)
_POINT, _COMMA = _number("point", ".", ","), _number("comma", ",", ".")
_DAY_FIRST = _date("day", r"\d\d?([-/]|\. ?)\d\d?([-/]|\. ?)\d{4}\.?", "%d %m %Y")
_MONTH_FIRST = _date("month", r"\d\d?[-/]\d\d?[-/]\d{4}", "%m %d %Y")
_NUMBERS = (_WHOLE, _PLAIN, _POINT, _COMMA)
_DATES = (
    Reading("iso", f"{_ISO_DAY}({_ISO_TIME})?", "TRY_CAST(@ AS TIMESTAMP)"),
    Reading(
        "zoned", rf"{_ISO_DAY}{_ISO_TIME} ?(Z|[-+]\d\d(:?\d\d)?)", "TRY_CAST(@ AS TIMESTAMPTZ)"
    ),
    _date("year", r"\d{4}([-/]|[.年년] ?)\d\d?([-/]|[.月월] ?)\d\d?[.日일]?", "%Y %m %d"),
    _DAY_FIRST,
    _MONTH_FIRST,
    _date(
        "named",
        rf"\d\d?\.?[- ]{_MONTH}[- ]\d{{4}}|{_MONTH} \d\d?,? \d{{4}}",
        *("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"),
    ),
)
_TRUTH = Reading("truth", "(?i:true|false)", "TRY_CAST(@ AS BOOLEAN)")
_RIVALS = {"point": _COMMA, "comma": _POINT, "day": _MONTH_FIRST, "month": _DAY_FIRST}
_CHOICES = {
    "point": "the mark may be for decimals or for thousands. Save the numbers without thousands "
    "separators, or convert them with replace() and CAST",
    "day": "the day or the month may come first. Save the dates as YYYY-MM-DD, or use strptime()",
}
_GUESSES = {
    "point": "a decimal point",
    "comma": "a decimal comma",
    "day": "the day first",
    "month": "the month first",
}
_VERSION_NAME = re.compile("version$", re.I)
_TIME = re.compile(r"\d+:\d\d(:\d\d)?( ?[AaPp][Mm])?")
_NEAR_MISS = re.compile(
    r"\d{1,4}[-/. ](\d\d?|[^\W\d]{3,9}\.?)[-/. ]\d{2,4}([ T].*)?"  # a date
    rf"|(\d\d?[-/.]|(?i:{_MONTH_NAME})[-/ ])\d{{4}}|(?i:{_MONTH_NAME})-\d\d"  # a month
    rf"|(\w+,? )?(?i:{_MONTH_NAME}) \d\d?\w*,? \d{{4}}.*|\w+, \d\d? \w+ \d{{4}}.*"  # in words
    r"|(\w+\.?,? )?\d\d?(\W+\d\d?\W|\.? ?([^\W\d]+\.? ?){1,3})(19|20)\d\d\b.{0,12}"
    r"|[^\W\d]{3,5}\. \d{4}|\D{0,2}\d+[年년] ?\d+[月월].{0,15}"  # in other languages
    rf"|({CURRENCY_BEFORE} |{_CURRENCY} ?|\W{{1,2}})?(0[.,]|[1-9])[\d.,'\s]*"  # a quantity
    rf"(%|-|\W?[^\W\d]{{1,4}}\.?|{_CURRENCY})?"
)


def cleaned(column: str) -> str:
    """SQL for a cell without its padding, and NULL for an empty one."""
    # Exports write ="007" to keep Excel from dropping the zeros.
    bare = f"""if({column} LIKE '="%"', {column}[3:-2], {column})"""
    trimmed = f"trim(nfc_normalize({bare}), ' \t\n\xa0\u202f\u200b\u200e\u200f')"
    narrow = f"translate({trimmed}, '{_OTHER_FIGURES}', '{_FIGURES}')"
    tidy = f"if(regexp_full_match({trimmed}, '[ +-:{_OTHER_FIGURES}]+'), {narrow}, {trimmed})"
    # Most cells need none of this, and looking is the cheaper.
    untidy = rf"regexp_matches({column}, '^[\s=]|\s$|[^[:ascii:]]')"
    return f"nullif(if({untidy}, {tidy}, {column}), '')"


def number_in(column: str, sample: list[str], *, point_is_usual: bool) -> str | None:
    """SQL for a cell's number or NULL, if most of the column's `sample` is numbers."""

    def fitting(reading: Reading) -> int:
        return sum(bool(re.fullmatch(reading.pattern, value)) for value in sample[-_SAMPLE:])

    best = max((_POINT, _COMMA) if point_is_usual else (_COMMA, _POINT), key=fitting)
    if fitting(best) * 2 <= len(sample[-_SAMPLE:]):
        return None
    quick = r"-?\d{1,15}" + (r"(\.\d+)?" if best is _POINT else "")
    return (
        f"CASE WHEN regexp_full_match({column}, '{quick}') THEN CAST({column} AS DOUBLE) "
        f"WHEN regexp_full_match({column}, {literal(best.pattern)}) THEN {best.of(column)} END"
    )


@dataclass(frozen=True)
class _Finding:
    """What a column's own values say. `rival` fits them as well as `reading`, and disagrees."""

    reading: Reading | None = None
    rival: Reading | None = None
    decisive: bool = False
    example: str = ""
    note: str = ""


class Typist:
    """Types the text columns of `source`, a table or subquery."""

    def __init__(self, db: "DuckDBPyConnection", source: str) -> None:
        self._db, self._source = db, source

    def columns(
        self,
        names: list[str],
        *,
        numbers: bool = True,
        one_locale: bool = False,
        point_is_usual: bool = False,
    ) -> dict[str, Column]:
        """A column that can be read only one way settles the others.

        Without `one_locale` a plain number does not, since the format may have stored it as one.
        """
        readings = (*_NUMBERS, *_DATES, _TRUTH) if numbers else _DATES
        findings = {name: self._examine(quote(name), readings) for name in names}
        clear = (f.reading for f in findings.values() if f.reading and f.decisive)
        shown = {reading.name for reading in clear if one_locale or reading is not _PLAIN}
        columns = {}
        for name, finding in findings.items():
            guess = ""
            if finding.reading and finding.rival:
                pair = (finding.reading, finding.rival)
                settled = [reading for reading in pair if reading.name in shown]
                if point_is_usual and finding.reading is _PLAIN and "comma" not in shown:
                    settled = [_PLAIN]
                note = f"is text: in {finding.example!r} {_CHOICES[finding.reading.name]}."
                if len(settled) == 1:
                    guess = f"reads {finding.example!r} with {_GUESSES[settled[0].name]}"
                finding = _Finding(settled[0]) if len(settled) == 1 else _Finding(note=note)
            is_first = name == names[0] and len(names) > 1
            column = (
                self._typed(name, finding.reading, guess, is_first) if finding.reading else None
            )
            column = column or Column(quote(name), note=finding.note)
            if column.sql == quote(name) and CODE_NAME.search(name):
                column = Column(column.sql)
            note = column.note and f"{quote_if_needed(name)} {column.note}"
            doubtful = bool(note) and column.sql == quote(name)
            columns[name] = replace(column, note=note, doubtful=doubtful)
        return columns

    def _examine(self, column: str, readings: tuple[Reading, ...]) -> _Finding:
        query = f"SELECT {column} FROM {self._source} WHERE {_present(column)} LIMIT {_SAMPLE}"
        sample = [value for (value,) in self._db.execute(query).fetchall()]
        near: list[tuple[int, str]] = []
        for reading in readings:
            fitting = sum(bool(re.fullmatch(reading.pattern, value)) for value in sample)
            if not sample or fitting * 3 < len(sample):
                continue
            if (misfit := self._misfit(column, reading)) is not None:
                near.append((fitting, misfit))
                continue
            rival = _RIVALS.get(reading.name)
            if rival is None:
                return _Finding(reading)
            if self._misfit(column, rival) is not None:
                return _Finding(reading, decisive=True)
            example = self._first(column, f"{reading.of(column)} != {rival.of(column)}")
            return _Finding(reading, rival, example=example) if example else _Finding(reading)
        if near:
            misfit = max(reversed(near), key=lambda one: one[0])[1]
            is_code = re.fullmatch(r"0\d+|\d{16,}", misfit)
            return _Finding(note="" if is_code else f"is text because of {misfit[:40]!r}.")
        alike = [value for value in sample if _NEAR_MISS.fullmatch(value)]
        if any(
            re.match(r"(\d|\d{3,}):\d\d", value) for value in sample
        ):  # as text, 9:30 is after 10:15
            alike += [value for value in sample if _TIME.fullmatch(value)]
        if len(alike) * 2 > len(sample):
            return _Finding(note=f"is text such as {alike[0]!r}. Convert it to compare or add it.")
        return _Finding()

    def _typed(self, name: str, reading: Reading, guess: str, is_first: bool) -> Column:
        column = quote(name)
        sql = f"CASE WHEN {_present(column)} THEN {reading.of(column)} END"
        notes = [guess] if guess else []
        if reading in (_POINT, _COMMA):
            if phone := self._first(column, rf"regexp_full_match({column}, '\+\d{{7,}}')"):
                return Column(column, note=f"is text because of {phone!r}.")
            if self._are_spaced_codes(name):
                return Column(column)
            units = self._units(column)
            if len(units) > 1:
                return Column(column, note=f"is text: it mixes {units[0]} and {units[1]}.")
            notes += [PERCENTAGE if unit == "%" else f"is in {unit}" for unit in units]
            point = "." if reading is _POINT else ","
            if not self._first(column, f"regexp_matches({column}, '[{point}eE%]')"):
                sql = f"CAST({sql} AS BIGINT)"
        if reading in _NUMBERS and reading is not _WHOLE and _VERSION_NAME.search(name):
            return Column(column)  # 1.10 is not 1.1
        if reading is _PLAIN and (twins := self._twins(column)):
            if is_first or CODE_NAME.search(name) or self._is_series(column):
                return Column(column, note=f"is text: {twins} may be two codes. CAST it to add it.")
            notes.append(f"has {twins} as one number")
        if reading in _DATES and not self._first(column, f"contains({column}, ':')"):
            sql = f"CAST({sql} AS DATE)"
        query = f"SELECT {column} FROM {self._source} WHERE NOT {_present(column)} LIMIT 1"
        if marker := self._db.execute(query).fetchone():
            notes.append(f"has NULL for {marker[0]!r}")
        return Column(sql, " and ".join(notes) + "." if notes else "")

    def _units(self, column: str) -> list[str]:
        """A sign may stand in the first row alone. A word such as CR, or %, changes a number."""
        unit = f"trim(regexp_extract({column}, '{_UNIT}'), ' \xa0\u202f')"
        [found] = self._row(f"list(DISTINCT {unit}) FILTER (WHERE {_present(column)})")
        units = sorted(filter(None, found))
        is_signs = all(re.fullmatch(_CURRENCY, unit) for unit in units)
        return units if is_signs or "" not in found else [*units, "bare numbers"]

    def _are_spaced_codes(self, name: str) -> bool:
        """Phone numbers are written as 601 123 456 too, and are all of one length."""
        column = quote(name)
        if self._first(column, f"NOT regexp_full_match({column}, '[+0-9 ]+')"):
            return False
        is_short = self._first(column, f"length(replace({column}, ' ', '')) < 8")
        is_spaced = self._first(column, f"contains({column}, ' ')")
        return bool(is_spaced and (CODE_NAME.search(name) or not is_short))

    def _twins(self, column: str) -> str:
        """Two spellings of one number, such as 4000.1 and 4000.10, where all have a point."""
        places = f"length({column}) - strpos({column}, '.')"
        whole = f"bool_or(NOT contains({column}, '.') AND {_present(column)})"
        has_whole, least, most = self._row(f"{whole}, min({places}), max({places})")
        if has_whole or least == most:
            return ""
        padded = f"SELECT {column} FROM {self._source} WHERE {column} LIKE '%._%0'"
        shorter = f"SELECT regexp_replace({column}, '(\\.\\d+?)0+$', '\\1') FROM ({padded})"
        if not (short := self._first(column, f"{column} IN ({shorter})")):
            return ""
        longer = self._first(column, f"regexp_full_match({column}, '{re.escape(short)}0+')")
        return f"{short!r} and {longer!r}"

    def _is_series(self, column: str) -> bool:
        """Whether the parts before the point repeat or are alike, as a chart of accounts has."""
        whole = f"split_part({column}, '.', 1)"
        lengths = f"min(length({whole})), max(length({whole}))"
        counts = f"count(DISTINCT {whole}), count(DISTINCT {column})"
        wholes, values, shortest, longest = self._row(f"{counts}, {lengths}")
        return bool(wholes * 2 <= values or shortest == longest > 3)

    def _misfit(self, column: str, reading: Reading) -> str | None:
        matches = f"regexp_full_match({column}, {literal(reading.pattern)})"
        return self._first(column, f"NOT {matches} OR {reading.of(column)} IS NULL")

    def _first(self, column: str, condition: str) -> str | None:
        query = f"SELECT {column} FROM {self._source} WHERE ({condition}) AND {_present(column)}"
        row = self._db.execute(f"{query} LIMIT 1").fetchone()
        return str(row[0]) if row else None

    def _row(self, aggregates: str) -> tuple[Any, ...]:
        return self._db.execute(f"SELECT {aggregates} FROM {self._source}").fetchall()[0]


def _present(column: str) -> str:
    return f"(lower({column}) NOT IN ({', '.join(map(literal, MISSING))}))"
