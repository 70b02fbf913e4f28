"""Checking values against JSON Schemas."""

import heapq
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import reduce
from itertools import islice
from typing import Any
from urllib.parse import unquote

from jsonschema import FormatChecker, SchemaError, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from planfold_graphs.basics.keywords import PATTERNS, UnusablePattern, validator_class
from planfold_graphs.basics.limits import ISSUES, SCHEMA_BRANCHES
from planfold_graphs.basics.values import preview

Schema = dict[str, Any]

_LONGEST_NAME = 200
_LONGEST_MESSAGE = 4000
_CANDIDATES = 30
_PLAIN_KEYWORDS = {
    *("type", "properties", "required", "additionalProperties", "items"),
    *("description", "default"),
}
_TYPE_NAMES = {
    str: (None, "string"),
    int: (None, "integer", "number"),
    float: (None, "number"),
    bool: (None, "boolean"),
    list: (None, "array"),
    dict: (None, "object"),
}
# Their schemas apply to the same value as the one that holds them.
_IN_PLACE = ("anyOf", "oneOf", "allOf", "not", "if", "then", "else")


def suggest(word: str, known: Any) -> str:
    """A hint to append to a message about an unknown name."""
    word = word[:_LONGEST_NAME].casefold()
    names = {name.casefold(): name for name in known if len(name) <= _LONGEST_NAME}
    # The close comparison is slow, so only names with nearly the same letters get it.
    letters = set(word)
    likely = heapq.nsmallest(
        _CANDIDATES, names, key=lambda name: len(letters ^ set(name)) + abs(len(name) - len(word))
    )
    close = get_close_matches(word, likely, n=1)
    return f" Did you mean {names[close[0]]}?" if close else ""


def schema_problem(schema: Schema) -> str | None:
    """Why `schema` is not a usable JSON Schema."""
    try:
        validator_class(schema).check_schema(schema, format_checker=PATTERNS)
    except SchemaError as error:
        return f"not a valid JSON Schema: {error.message[:200]}"
    parts = list(_parts(schema))
    for target in (part["$ref"] for part in parts if isinstance(part.get("$ref"), str)):
        if not target.startswith("#") or _look_up(target, schema) is None:
            return f"$ref {target!r} must point to a part of this schema"
    if {"patternProperties", "unevaluatedProperties"} <= {key for part in parts for key in part}:
        # The validator would match those patterns itself, with no limit of time.
        return "beside patternProperties, write additionalProperties for unevaluatedProperties"
    counts: dict[int, float] = {}
    with suppress(RecursionError):
        if all(_branches(part, schema, counts) <= SCHEMA_BRANCHES for part in parts):
            return None
    return f"one value would be tried against over {SCHEMA_BRANCHES:,} branches, which is the limit"


def _branches(part: Any, root: Schema, counts: dict[int, float]) -> float:
    if isinstance(part, list):
        return sum(_branches(one, root, counts) for one in part)
    if not isinstance(part, dict):
        return 0
    if id(part) not in counts:
        counts[id(part)] = math.inf  # for a part that leads back to itself
        target = _look_up(part["$ref"], root) if isinstance(part.get("$ref"), str) else None
        counts[id(part)] = 1 + _branches([target, *map(part.get, _IN_PLACE)], root, counts)
    return counts[id(part)]


def resolve(schema: Any, root: Schema, levels: int = 8) -> Schema:
    """`schema` with a local `$ref` followed, and the parts of an `allOf` put together."""
    if not (isinstance(schema, dict) and levels):
        return {}
    if "$ref" not in schema and "allOf" not in schema:
        return schema
    parts = [_look_up(schema["$ref"], root)] if "$ref" in schema else []
    found = [resolve(part, root, levels - 1) for part in (*parts, *schema.get("allOf", ()))]
    rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
    return reduce(_both, [*found, rest])


def alternatives(schema: Any, root: Schema, levels: int = 8) -> list[Schema]:
    """The branches of a union, each with at most one `type`; a plain schema is its only branch."""
    plain = resolve(schema, root)
    keyword = "anyOf" if "anyOf" in plain else "oneOf"
    if not (levels and plain.get(keyword)):
        return _by_type(plain)
    shared: Schema = {key: plain[key] for key in ("type", "properties", "required") if key in plain}
    branches = (_both(shared, resolve(branch, root)) for branch in plain[keyword])
    return [one for branch in branches for one in alternatives(branch, root, levels - 1)]


def allowed_values(schema: Any) -> list[Any]:
    """The `const` or the `enum`, if there is one."""
    if not isinstance(schema, dict):
        return []
    return [schema["const"]] if "const" in schema else list(schema.get("enum") or ())


def likeliest(item: dict[str, Any], branches: list[Schema]) -> Schema:
    """The branch of a union that an object is meant for: by its tags, then by its field names."""

    def likeness(shape: Schema) -> tuple[int, int, int]:
        fields = shape.get("properties", {})
        tags = ((item.get(name), allowed_values(field)) for name, field in fields.items())
        wrong = sum(bool(given and allowed) and given not in allowed for given, allowed in tags)
        lacking = sum(item.get(name) is None for name in shape.get("required", ()))
        return -wrong, -len(item.keys() ^ fields.keys()), -lacking

    shapes = [shape for shape in branches if shape.get("type") == "object" or "properties" in shape]
    return max(shapes, key=likeness, default={}) if shapes[1:] else next(iter(shapes), {})


def _both(one: Schema, other: Schema) -> Schema:
    """Enough of what two schemas ask together to offer and to read values. It validates none."""
    merged = {**one, **other}
    if "properties" in one and "properties" in other:
        merged["properties"] = {**one["properties"], **other["properties"]}
        for name in one["properties"].keys() & other["properties"].keys():
            mine, theirs = one["properties"][name], other["properties"][name]
            if isinstance(mine, dict) and isinstance(theirs, dict) and "anyOf" not in mine:
                merged["properties"][name] = {**mine, **theirs}
    if isinstance(one.get("required"), list) and isinstance(other.get("required"), list):
        merged["required"] = list(dict.fromkeys([*one["required"], *other["required"]]))
    return merged


def mismatches(
    value: Any,
    schema: Schema,
    is_unknown: Callable[[Any], bool] = lambda _: False,
    *,
    formats: FormatChecker | None = None,
) -> list[str]:
    """The first ways in which `value` misses `schema`. Parts that `is_unknown` are not judged."""
    if _plainly_fits(value, schema):
        return []
    # With an empty registry a remote $ref is an error, never a download.
    # A `$schema` would bring the standard validator back, where a `$ref` leads to the root.
    own = {key: part for key, part in schema.items() if key != "$schema"}
    validator = validator_class(schema)(own, registry=Registry(), format_checker=formats)
    try:
        standing = (error for error in validator.iter_errors(value) if _stands(error, is_unknown))
        errors = list(islice(standing, ISSUES))
    except (Unresolvable, RecursionError):
        return ["the schema has a $ref that cannot be followed"]
    except UnusablePattern as error:
        return [str(error)]
    return [_describe(error) for error in errors]


def _plainly_fits(value: Any, schema: Any) -> bool:
    """A quick yes for the usual schemas, which only give types. The validator is slow."""
    if not (isinstance(schema, dict) and schema.keys() <= _PLAIN_KEYWORDS):
        return False
    if schema.get("type") not in _TYPE_NAMES.get(type(value), ()):
        return False
    if isinstance(value, list):
        return all(_plainly_fits(item, schema.get("items", {})) for item in value)
    if isinstance(value, dict):
        fields, others = schema.get("properties", {}), schema.get("additionalProperties", True)
        return all(name in value for name in schema.get("required", ())) and all(
            _plainly_fits(item, fields[name]) if name in fields else others is True
            for name, item in value.items()
        )
    return True


def _stands(error: ValidationError, is_unknown: Callable[[Any], bool]) -> bool:
    if is_unknown(error.instance):
        return False
    standing = {e.relative_schema_path[0] for e in error.context if _stands(e, is_unknown)}
    return standing == {e.relative_schema_path[0] for e in error.context}


def _describe(error: ValidationError) -> str:
    place = error.json_path.removeprefix("$").removeprefix(".")
    message = error.message.replace(repr(error.instance), preview(error.instance, 120))[
        :_LONGEST_MESSAGE
    ]
    if error.context:
        reasons = list(dict.fromkeys(_describe(inner) for inner in error.context[:ISSUES]))
        message += f" ({'; or '.join(reasons[:4])})"
    schema = error.schema if isinstance(error.schema, dict) else {}
    if error.validator == "additionalProperties" and "patternProperties" not in schema:
        known = schema.get("properties", {})
        extra = [name for name in error.instance if name not in known][:ISSUES]  # type: ignore[union-attr]
        message = " ".join(f"{name!r} is not expected.{suggest(name, known)}" for name in extra)
    return f"{place}: {message}" if place else message


def _by_type(schema: Schema) -> list[Schema]:
    kinds = schema.get("type")
    return [{**schema, "type": kind} for kind in kinds] if isinstance(kinds, list) else [schema]


def _look_up(pointer: Any, root: Schema) -> Schema | None:
    target: Any = root
    for name in unquote(str(pointer)).split("/")[1:]:
        key = name.replace("~1", "/").replace("~0", "~")
        if isinstance(target, list):
            target = {str(index): item for index, item in enumerate(target)}
        target = target.get(key) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else None


def _parts(schema: Any) -> Iterator[Schema]:
    if isinstance(schema, dict):
        yield schema
        schema = list(schema.values())
    if isinstance(schema, list):
        for child in schema:
            yield from _parts(child)
