"""The one lenient reading of what a model wrote for a schema. A value that fits is kept."""

import json
import math
import re
from typing import Any

from planfold_graphs.basics.fences import unfenced
from planfold_graphs.basics.schemas import Schema, allowed_values, alternatives, likeliest

# With a leading zero it is a code, and no number.
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d{0,300})(?P<fraction>(\.\d+)?([eE][-+]?\d{1,3})?)")
# The words that pydantic reads, but for single letters.
_BOOLEANS = dict.fromkeys(["true", "yes", "on", "1"], True)
_BOOLEANS |= dict.fromkeys(["false", "no", "off", "0"], False)
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}
_TYPES |= {list: "array", dict: "object", type(None): "null"}


def coerce(value: Any, schema: Any, root: Schema) -> Any:
    """`value`, or else its reading that has the schema's type: 3 for "3", and so on."""
    if schema is None:
        return value
    branches = alternatives(schema, root)
    kinds = _kinds(branches)
    if None not in kinds and _kind(value) not in kinds:
        value = next((one for one in _readings(value) if _kind(one) in kinds), value)
    if isinstance(value, dict):
        return _object(value, likeliest(value, branches), root)
    if isinstance(value, list):
        lists = [branch for branch in branches if branch.get("type") == "array"]
        return _array(value, lists, root) if lists and None not in kinds else value
    return _choice(value, branches) if isinstance(value, str) else value


def allows_null(schema: Any, root: Schema) -> bool:
    """Whether the schema says so. One that allows anything does not."""
    return "null" in _kinds(alternatives(schema, root))


def _kinds(branches: list[Schema]) -> set[str | None]:
    kinds: set[str | None] = set()
    for branch in branches:
        values = allowed_values(branch)
        kinds |= set(map(_kind, values)) if values else {branch.get("type")}
    return kinds | {"integer"} if "number" in kinds else kinds


def _kind(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    return next((name for kind, name in _TYPES.items() if isinstance(value, kind)), "")


def _readings(value: Any) -> list[Any]:
    """What `value` may stand for, the most literal first."""
    if type(value) in (int, float):
        return [str(value), *([bool(value)] if value in (0, 1) else [])]
    if type(value) is not str:
        return []
    text, readings = unfenced(value).strip(), list[Any]()
    if number := _NUMBER.fullmatch(text):
        read = float(text) if number["fraction"] else int(text)
        readings += [read] if math.isfinite(read) else []
    if text.lower() in _BOOLEANS:
        readings.append(_BOOLEANS[text.lower()])
    if text.lower() in ("null", "none"):
        readings.append(None)
    if text.startswith(("[", "{")):
        try:
            read = json.loads(text, strict=False)
            json.dumps(read, allow_nan=False, ensure_ascii=False).encode()
        except (ValueError, RecursionError):
            return readings
        readings.append(read)
    return readings


def _object(value: dict[str, Any], shape: Schema, root: Schema) -> dict[str, Any]:
    fields, others = shape.get("properties", {}), shape.get("additionalProperties")
    others = None if "patternProperties" in shape else others

    def is_left_out(name: str) -> bool:
        is_optional = name in fields and name not in shape.get("required", ())
        return is_optional and _kinds(alternatives(fields[name], root)).isdisjoint({None, "null"})

    return {
        name: coerce(item, fields.get(name, others), root)
        for name, item in value.items()
        if item is not None or not is_left_out(name)
    }


def _array(value: list[Any], lists: list[Schema], root: Schema) -> list[Any]:
    rest = [shape.get("items") for shape in lists]
    first = lists[0].get("prefixItems") or (rest[0] if isinstance(rest[0], list) else [])
    items = {"anyOf": rest} if rest[1:] else rest[0]
    return [
        coerce(item, first[at] if at < len(first) else items, root) for at, item in enumerate(value)
    ]


def _choice(text: str, branches: list[Schema]) -> Any:
    """The one choice that `text` is, but for its case."""
    is_free = any(b.get("type") in (None, "string") and not allowed_values(b) for b in branches)
    choices = [] if is_free else [v for b in branches for v in allowed_values(b)]
    alike = {v for v in choices if isinstance(v, str) and v.casefold() == text.strip().casefold()}
    return alike.pop() if len(alike) == 1 else text
