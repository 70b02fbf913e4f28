"""Whether an answer is the expected one. Rules decide, so a score can be checked and repeated."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from planfold_graphs.basics.values import to_text

# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(
    rf"(?P<number>(?:(?<![^\s(:=*\"\[])-[$€£]?)?"
    rf"(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+))"
    rf"|[{_UNSPACED}]|[^\W_{_UNSPACED}]+[+#]*"
)
_ARTICLES = ("a", "an", "the")
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}

Token = str | Decimal


def is_right(
    answer: Any, accepted: Iterable[Any], rivals: Iterable[Any] = (), tolerance: float | None = None
) -> bool:
    """Whether `answer` gives one of `accepted`, and none of `rivals` before it."""
    wrong = [place for rival in rivals if (place := _place(rival, answer, tolerance))]
    places = (place for wanted in accepted if (place := _place(wanted, answer, tolerance)))
    return any(all(place < other for other in wrong) for place in places)


def has_substance(expected: Any) -> bool:
    if isinstance(expected, list):
        return bool(expected) and all(map(has_substance, expected))
    return bool(_tokens(expected)) if isinstance(expected, str) else expected not in (None, {})


def _place(wanted: Any, answer: Any, tolerance: float | None) -> tuple[int, int] | None:
    """Where `answer` gives `wanted`. Of two that start together, the longer sorts first."""
    if isinstance(wanted, dict):
        return (0, 0) if _has_fields(wanted, answer, tolerance) else None
    if isinstance(wanted, list):
        places = [place for item in wanted if (place := _item_place(item, answer, tolerance))]
        return min(places) if wanted and len(places) == len(wanted) else None
    if answer is None:
        return None
    said, sought = _tokens(_values_as_text(answer)), _tokens(_values_as_text(wanted))
    if len(sought) == 1 and sought[0] in _TRUTHS:
        # "Yes, there is no doubt" says yes.
        first = next((word for word in said if word in _TRUTHS), None)
        is_same = first is not None and _TRUTHS[str(first)] == _TRUTHS[str(sought[0])]
        return (said.index(first), -1) if first and is_same else None
    if len(sought) > 1 and sought[0] in _ARTICLES:
        sought = sought[1:]
    for start in range(len(said) - len(sought) + 1 if sought else 0):
        if all(_is_same(one, said[start + n], tolerance) for n, one in enumerate(sought)):
            return start, -len(sought)
    return None


def _item_place(item: Any, answer: Any, tolerance: float | None) -> tuple[int, int] | None:
    parts = answer if isinstance(item, dict) and isinstance(answer, list) else [answer]
    return next((place for part in parts if (place := _place(item, part, tolerance))), None)


def _has_fields(wanted: dict[str, Any], answer: Any, tolerance: float | None) -> bool:
    return isinstance(answer, dict) and all(
        name in answer and (answer[name] == value or _place(value, answer[name], tolerance))
        for name, value in wanted.items()
    )


def _is_same(sought: Token, said: Token, tolerance: float | None) -> bool:
    if isinstance(sought, str) or isinstance(said, str):
        return sought == said
    if tolerance is not None:
        return abs(said - sought) <= Decimal(str(tolerance))
    # A whole number is a count or a year. Any other may have been rounded to its last digit.
    places = -int(sought.as_tuple().exponent)
    return abs(said - sought) <= (Decimal("0.5").scaleb(-places) if places else Decimal("1e-9"))


def _values_as_text(value: Any) -> str:
    if isinstance(value, list | dict):
        parts = value.values() if isinstance(value, dict) else value
        return "; ".join(map(_values_as_text, parts))
    if isinstance(value, float):
        return f"{Decimal(repr(value)).normalize():f}"
    return to_text(value)


def _tokens(text: str) -> list[Token]:
    """Words and numbers, without case, accents or punctuation."""
    letters = unicodedata.normalize("NFKD", text.replace("\N{MINUS SIGN}", "-")).casefold()
    plain = re.sub("[\u0300-\u036f]", "", letters)
    return [
        Decimal(re.sub("[,$€£]", "", found[0])) if found["number"] else found[0]
        for found in _TOKEN.finditer(unicodedata.normalize("NFC", plain))
    ]
