"""Turns any JSON Schema into one that strict structured output accepts, and replies back."""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

from planfold_graphs.basics.coercion import allows_null
from planfold_graphs.basics.schemas import Schema, allowed_values, alternatives, likeliest, resolve

# Strict mode has no free-form objects, so such a value travels as JSON text under this key.
BOX = "_json"
_MAX_ENUM = 100
_MAX_PARTS = 5000
_SCALARS = ("string", "number", "integer", "boolean", "null")
_ON_OTHER_FIELDS = {"additionalProperties", "unevaluatedProperties", "if", "dependentSchemas"}


def record(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def choice(*values: str) -> Schema:
    return {"type": "string", "enum": list(values)}


def array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


TEXT: Schema = {"type": "string"}
BOXED: Schema = record(**{BOX: {"type": "string", "description": "The value as JSON text"}})


def union(branches: list[Schema]) -> Schema:
    distinct = [branch for at, branch in enumerate(branches) if branch not in branches[:at]]
    if len(distinct) == 1:
        return distinct[0]
    if all(list(branch) == ["type"] for branch in distinct):
        return {"type": [branch["type"] for branch in distinct]}
    return {"anyOf": _told_apart(distinct)}


def _told_apart(branches: list[Schema]) -> list[Schema]:
    """Objects that each begin with a field of their own, a tag if they have one.

    OpenAI refuses branches that begin alike, and a small model chooses best at the start.
    """

    def keys(branch: Schema) -> dict[str, str]:
        return {json.dumps(field): field[0] for field in branch.get("properties", {}).items()}

    fields = [keys(branch) for branch in branches]
    counts, begun, ordered = Counter(field for own in fields for field in own), set(), []
    for branch, own in zip(branches, fields, strict=True):
        tags = [f for f in own if counts[f] == 1 and _is_tag(branch["properties"][own[f]])]
        if first := next((field for field in (*tags, *own) if field not in begun), None):
            begun.add(first)
            branch = record(**{own[first]: {}, **branch["properties"]})
        ordered.append(branch)
    return ordered


def _is_tag(field: Schema) -> bool:
    return "enum" in field.get("anyOf", [field])[0]


def to_strict(schema: Schema, *, levels: int, stand_in: Schema | None = None) -> Schema:
    """`schema` in strict form, at most `levels` deep. Any part may be `stand_in` instead.

    Optional fields become nullable. Bounds and formats are left to local validation.
    """

    parts = count()

    def branches(part: Any, room: int) -> list[Schema]:
        found = [one for option in alternatives(part, schema) for one in convert(option, room)]
        return [*found, stand_in] if stand_in and TEXT not in found else found

    def convert(part: Schema, room: int) -> list[Schema]:
        if next(parts) > _MAX_PARTS and levels > 1:
            raise OverflowError
        values = allowed_values(part)
        if values and len(values) <= _MAX_ENUM and all(isinstance(v, str) for v in values):
            return [choice(*values)]
        kind = part.get("type") or ("object" if "properties" in part else None)
        if kind in _SCALARS:
            return [{"type": kind}]
        if kind == "array" and room > 1:
            return [array(union(branches(part.get("items"), room - 1)))]
        if kind == "object" and room > 1 and lists_all_fields(part, is_root=room == levels):
            fields = {
                name: union(
                    branches(field, room - 1)
                    + ([] if name in part.get("required", ()) else [{"type": "null"}])
                )
                for name, field in part.get("properties", {}).items()
            }
            return [record(**fields)]
        return [BOXED] if kind else [TEXT, {"type": "number"}, {"type": "boolean"}, BOXED]

    try:
        roots = alternatives(schema, schema)
        return union([one for part in roots for one in convert(part, levels)])
    except OverflowError:  # a schema that refers to itself multiplies at each level
        return to_strict(schema, levels=levels - 1, stand_in=stand_in)


def from_strict(value: Any, schema: Schema) -> Any:
    """Undo `to_strict` on a reply: open the boxes, and drop the nulls that mean left out."""

    def convert(item: Any, part: Any) -> Any:
        branches = alternatives(part, schema)
        options = {option.get("type"): option for option in branches}
        if isinstance(item, dict) and list(item) == [BOX]:
            return _parsed(item[BOX])
        if isinstance(item, list):
            return [convert(inner, options.get("array", {}).get("items")) for inner in item]
        if isinstance(item, dict):
            shape = likeliest(item, branches)
            fields, required = shape.get("properties", {}), shape.get("required", ())
            return {
                name: convert(inner, fields.get(name))
                for name, inner in item.items()
                if inner is not None
                or name in required
                or name not in fields
                or _means_null(fields[name], schema)
            }
        wants_data = options.keys() & {"object", "array"} and not options.keys() & {"string", None}
        return _parsed(item) if wants_data else item

    return convert(value, schema)


def unlisted_fields(value: Any, schema: Schema) -> Iterator[tuple[str, list[str]]]:
    """Each field that `schema` lets pass and its strict form would not, with those it lists."""

    def search(item: Any, part: Any) -> Iterator[tuple[str, list[str]]]:
        branches = alternatives(part, schema)
        if isinstance(item, list):
            items = [
                option.get("items", {}) for option in branches if option.get("type") == "array"
            ]
            for one in item if items else ():
                yield from search(one, {"anyOf": items} if items[1:] else items[0])
        elif isinstance(item, dict):
            shape = likeliest(item, branches)
            fields, own = shape.get("properties", {}), resolve(part, schema)
            objects = (option for option in branches if option.get("type", "object") == "object")
            is_closed = all(lists_all_fields(option, is_root=item is value) for option in objects)
            is_unsaid = bool(fields) and _ON_OTHER_FIELDS.isdisjoint([*shape, *own])
            for name, inner in item.items():
                if name in fields:
                    yield from search(inner, fields[name])
                elif is_unsaid and is_closed and name not in shape.get("required", ()):
                    yield name, [*fields]

    return search(value, schema)


def lists_all_fields(part: Schema, *, is_root: bool) -> bool:
    """No properties at all mean a tool without arguments, but an argument that is free-form."""
    others = part.get("additionalProperties")
    listed = "properties" in part if is_root else bool(part.get("properties"))
    return "patternProperties" not in part and (others is False or (others is None and listed))


def _means_null(field: Any, root: Schema) -> bool:
    """Where null is a value and the default another, a model that wants the default writes that."""
    return resolve(field, root).get("default") is not None and allows_null(field, root)


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text, parse_constant=str) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return text
