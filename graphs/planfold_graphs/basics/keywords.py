"""JSON Schema's validator, with keywords that mean what writers mean, and take a bounded time."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, lru_cache, partial
from typing import Any

import regex
from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic_core import SchemaError, SchemaValidator, core_schema

from planfold_graphs.basics.limits import PATTERN_SECONDS
from planfold_graphs.basics.values import digest, plain, shrink

# For checking a schema itself.
PATTERNS = FormatChecker(())
_MOST_REPEATS = 100_000

Errors = Iterator[ValidationError]


class UnusablePattern(Exception):
    pass


def validator_class(schema: dict[str, Any]) -> Any:
    return _extended(validator_for(schema, Draft202012Validator))


@cache
def _extended(standard: Any) -> Any:
    own: dict[str, Any] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": partial(_others, standard.VALIDATORS["additionalProperties"]),
        "multipleOf": _multiple_of,
        "uniqueItems": _unique_items,
    }
    return extend(standard, own)  # type: ignore[no-untyped-call]


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> Callable[[str], Any]:
    """pydantic's engine takes linear time, but cannot look around or back. `regex` can."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        pass
    # `regex` spells out counted repeats as it compiles, and no time-out covers that.
    counts = regex.findall(r"(\)?)\{(\d{1,9})", pattern)
    repeats = sum(int(count) for is_group, count in counts if not is_group) or 1
    repeats *= math.prod(int(count) or 1 for is_group, count in counts if is_group)
    try:
        if repeats > _MOST_REPEATS:
            raise regex.error("it repeats too much")
        return partial(regex.compile(pattern).search, timeout=PATTERN_SECONDS, concurrent=True)
    except (regex.error, RecursionError) as error:
        raise UnusablePattern(f"the schema has a pattern that cannot be read: {error}") from None


def _matches(pattern: str, text: str) -> bool:
    try:
        return bool(_matcher(pattern)(text))
    except TimeoutError:
        what = f"{shrink(text, 120)!r} did not match {shrink(pattern, 120)!r}"
        raise UnusablePattern(f"{what} within {PATTERN_SECONDS} s, a pattern's limit") from None


@PATTERNS.checks("regex", raises=UnusablePattern)
def _is_pattern(pattern: object) -> bool:
    return not isinstance(pattern, str) or bool(_matcher(pattern))


def _pattern(validator: Any, pattern: str, value: Any, _: Any) -> Errors:
    if isinstance(value, str) and not _matches(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: Any, value: Any, _: Any) -> Errors:
    for name in value if isinstance(value, dict) else ():
        for pattern in (one for one in schemas if _matches(one, name)):
            yield from validator.descend(value[name], schemas[pattern], name, pattern)


def _others(standard: Any, validator: Any, allowed: Any, value: Any, schema: Any) -> Errors:
    if isinstance(value, dict) and (patterns := schema.get("patternProperties")):
        value = {k: v for k, v in value.items() if not any(_matches(p, k) for p in patterns)}
    yield from standard(validator, allowed, value, {"properties": schema.get("properties", {})})


def _unique_items(validator: Any, is_asked: bool, value: Any, _: Any) -> Errors:
    """The standard one compares each pair."""
    if is_asked and isinstance(value, list) and len({*map(digest, plain(value))}) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Errors:
    """By their digits, since as floats 19.99 is no multiple of 0.01."""
    if validator.is_type(value, "number") and not _divides(step, value):
        yield ValidationError(f"{value!r} is not a multiple of {step}")


def _divides(step: float, value: float) -> bool:
    # A float's last two digits are the noise of sums such as 0.1 + 0.2.
    digits = f"{value:.15g}" if isinstance(value, float) and not value.is_integer() else value
    try:
        return Fraction(digits) % Fraction(str(step)) == 0
    except ValueError:  # it is not finite
        return False
