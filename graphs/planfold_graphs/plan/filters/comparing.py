"""How a filter compares values. As in `if`, a number that came as text is a number."""

import operator
from typing import Any

from planfold_graphs.basics.values import preview, to_text
from planfold_graphs.plan.expressions import number

_ORDERS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}


def as_number(value: Any) -> Any:
    """The number that a text spells. Any other value stays as it is."""
    try:
        return number(value) if isinstance(value, str) else value
    except (TypeError, OverflowError):
        return value


def are_equal(left: Any, right: Any) -> bool | None:
    """None for values of kinds that are never equal."""
    if isinstance(left, str) != isinstance(right, str):
        text, other = (left, right) if isinstance(left, str) else (right, left)
        if isinstance(other, bool) and text.lower() in ("true", "false"):
            return bool(text.lower() == to_text(other))
        left, right = as_number(text), other
    return bool(left == right) if _kind(left) is _kind(right) else None


def are_in_order(order: str, left: Any, right: Any) -> bool:
    return bool(_ORDERS[order](*sort_keys([left, right])))


def sort_keys(values: list[Any]) -> list[Any]:
    """Numbers if all are, so that "9" comes before "10". Raises `LookupError` for a mixture."""
    numbers = [as_number(value) for value in values]
    if all(_kind(value) is float for value in numbers):
        return numbers
    if all(isinstance(value, str) for value in values):
        return values
    raise LookupError(f"only numbers, or only texts, have an order: {preview(values, 200)}.")


def has_member(items: list[Any], value: Any) -> bool:
    other = to_text(value) if _kind(value) is float else as_number(value)
    return value in items or (other is not value and other in items)


def _kind(value: Any) -> type:
    return float if type(value) is int else type(value)
