"""The shape of a tool's results, as a JSON Schema: field names and types, and no data."""

import re
from collections.abc import Iterable
from functools import reduce
from itertools import islice
from typing import Any

from planfold_graphs.basics.schemas import Schema
from planfold_graphs.basics.values import to_json

_LEVELS = 6
_MOST_FIELDS = 60
_SAMPLE = 20
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}
_FIELD = re.compile(r"[A-Za-z_][A-Za-z_ -]{0,39}\d?")
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_FIELD_WORDS = """
    id ids name title status state type kind code number count total amount price value text message
    error result results data items rows list date time at url email phone address city country
    location lat x min max score stock quantity description is ok
"""
_VOCABULARY = set(_FIELD_WORDS.split())


def shape_of(value: Any, levels: int = _LEVELS) -> Schema:
    """Empty for null, which says nothing."""
    if isinstance(value, list) and levels:
        items = (shape_of(item, levels - 1) for item in value[:_SAMPLE])
        return {"type": "array", "items": merged_all(items)}
    if isinstance(value, dict) and value and levels:
        fields = {key: shape_of(value[key], levels - 1) for key in islice(value, _MOST_FIELDS + 1)}
        return (
            _map_of(fields.values())
            if _are_data(fields)
            else {"type": "object", "properties": fields}
        )
    return {"type": _TYPES[type(value)]} if type(value) in _TYPES else {}


def merged_all(shapes: Iterable[Schema]) -> Schema:
    return reduce(_merged, shapes, Schema())


def _merged(one: Schema, other: Schema) -> Schema:
    """A shape that covers both. Of two that differ in kind, the first stays."""
    if not one or one["type"] != other.get("type"):
        return one or other
    if one["type"] == "array":
        return {"type": "array", "items": _merged(one["items"], other["items"])}
    if one["type"] != "object":
        return one
    mine, theirs = one.get("properties", {}), other.get("properties", {})
    names = list({**mine, **theirs})
    # Keys that differ wholly from one result to the next are data after all.
    is_record = mine and theirs and (mine.keys() & theirs.keys() or "error" in names)
    if not is_record or len(names) > _MOST_FIELDS:
        others = [shape.get("additionalProperties", {}) for shape in (one, other)]
        return _map_of([*others, *mine.values(), *theirs.values()])
    fields = {name: _merged(mine.get(name, {}), theirs.get(name, {})) for name in names}
    return {"type": "object", "properties": fields}


def has_fields(shape: Schema | None) -> bool:
    return '"properties":{"' in to_json(shape)


def _map_of(shapes: Iterable[Schema]) -> Schema:
    return {"type": "object", "additionalProperties": merged_all(shapes)}


def _are_data(fields: dict[str, Schema]) -> bool:
    """Whether the keys may be ids, names or the like. In doubt they are, and so are not kept."""
    if len(fields) > _MOST_FIELDS or not all(map(_FIELD.fullmatch, fields)):
        return True
    # A record's values differ in type, or one of its keys has a word that fields are named with.
    words = {word.lower() for key in fields for word in _WORDS.findall(key)}
    kinds = {shape["type"] for shape in fields.values() if shape}
    return len(kinds) < 2 and words.isdisjoint(_VOCABULARY)
