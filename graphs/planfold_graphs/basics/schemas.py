"""Checking values against JSON Schemas."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import reduce
from typing import Any
from urllib.parse import unquote

from jsonschema import FormatChecker, SchemaError, ValidationError
from referencing import Registry
from referencing.exceptions import Unresolvable

from planfold_graphs.basics.keywords import PATTERNS, validator_class
from planfold_graphs.basics.values import preview

Schema = dict[str, Any]


def suggest(word: str, known: Any) -> str:
    """A hint to append to a message about an unknown name."""
    names = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), names, n=1)
    return f" Did you mean {names[close[0]]}?" if close else ""


def schema_problem(schema: Schema) -> str | None:
    """Why `schema` is not a usable JSON Schema."""
    try:
        validator_class(schema).check_schema(schema, format_checker=PATTERNS)
    except SchemaError as error:
        return f"not a valid JSON Schema: {error.message[:200]}"
    for target in _references(schema):
        if not target.startswith("#") or _look_up(target, schema) is None:
            return f"$ref {target!r} must point to a part of this schema"
    return None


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
    """Each way in which `value` misses `schema`. Parts that `is_unknown` are not judged."""
    # With an empty registry a remote $ref is an error, never a download.
    # A `$schema` would bring the standard validator back, where a `$ref` leads to the root.
    own = {key: part for key, part in schema.items() if key != "$schema"}
    validator = validator_class(schema)(own, registry=Registry(), format_checker=formats)
    try:
        errors = [error for error in validator.iter_errors(value) if _stands(error, is_unknown)]
    except (Unresolvable, RecursionError):
        return ["the schema has a $ref that cannot be followed"]
    except re.error as error:
        return [f"the schema has a pattern that cannot be read: {error}"]
    return [_describe(error) for error in errors]


def _stands(error: ValidationError, is_unknown: Callable[[Any], bool]) -> bool:
    if is_unknown(error.instance):
        return False
    standing = {e.relative_schema_path[0] for e in error.context if _stands(e, is_unknown)}
    return standing == {e.relative_schema_path[0] for e in error.context}


def _describe(error: ValidationError) -> str:
    place = error.json_path.removeprefix("$").removeprefix(".")
    message = error.message.replace(repr(error.instance), preview(error.instance, 120))
    if error.context:
        reasons = list(dict.fromkeys(_describe(inner) for inner in error.context))
        message += f" ({'; or '.join(reasons[:4])})"
    if error.validator == "additionalProperties" and isinstance(error.schema, dict):
        known = error.schema.get("properties", {})
        extra = [name for name in error.instance if name not in known]  # type: ignore[union-attr]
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


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if isinstance(schema.get("$ref"), str):
            yield schema["$ref"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for child in schema:
            yield from _references(child)
