"""JSON Schema's validator, with two keywords read as those who write schemas mean them."""

import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, ValidationError
from jsonschema.validators import extend, validator_for
from pydantic_core import SchemaError, SchemaValidator, core_schema

# For checking a schema itself.
PATTERNS = FormatChecker(())


def validator_class(schema: dict[str, Any]) -> Any:
    return _extended(validator_for(schema, Draft202012Validator))


@cache
def _extended(standard: Any) -> Any:
    return extend(standard, {"pattern": _pattern, "multipleOf": _multiple_of})  # type: ignore[no-untyped-call]


@lru_cache(maxsize=512)
def _matcher(pattern: str) -> Callable[[str], Any]:
    r"""pydantic's engine knows `\p{L}`, and takes linear time. Only Python's can look around."""
    try:
        return SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python
    except SchemaError:
        return re.compile(pattern).search


@PATTERNS.checks("regex", raises=re.error)
def _is_pattern(pattern: object) -> bool:
    return not isinstance(pattern, str) or bool(_matcher(pattern))


def _pattern(validator: Any, pattern: str, value: Any, _: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _matcher(pattern)(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _multiple_of(validator: Any, step: float, value: Any, _: Any) -> Iterator[ValidationError]:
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
