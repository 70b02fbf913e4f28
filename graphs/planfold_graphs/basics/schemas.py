"""Checking values against JSON Schemas."""

import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError
from jsonschema.validators import validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable

from planfold_graphs.basics.values import preview

Schema = dict[str, Any]

_NUMBER = re.compile(r"\s*-?(0|[1-9]\d{0,17})(\.\d+)?\s*")


def suggest(word: str, known: Any) -> str:
    """A hint to append to a message about an unknown name."""
    names = {name.casefold(): name for name in known}
    close = get_close_matches(word.casefold(), names, n=1)
    return f" Did you mean {names[close[0]]}?" if close else ""


def schema_problem(schema: Schema) -> str | None:
    """Why `schema` is not a usable JSON Schema."""
    try:
        validator_for(schema, Draft202012Validator).check_schema(schema)
    except SchemaError as error:
        return f"not a valid JSON Schema: {error.message[:200]}"
    for target in _references(schema):
        if not target.startswith("#") or _look_up(target, schema) is None:
            return f"$ref {target!r} must point to a part of this schema"
    return None


def resolve(schema: Any, root: Schema) -> Schema:
    """`schema` with a local `$ref` or a lone `allOf` followed."""
    for _ in range(16):
        if not isinstance(schema, dict):
            return {}
        rest = {key: value for key, value in schema.items() if key not in ("$ref", "allOf")}
        if "$ref" in schema:
            schema = {**(_look_up(schema["$ref"], root) or {}), **rest}
        elif len(schema.get("allOf", ())) == 1:
            schema = {**schema["allOf"][0], **rest}
        else:
            return schema
    return {}


def alternatives(schema: Any, root: Schema) -> list[Schema]:
    """The branches of a union, each with at most one `type`; a plain schema is its only branch."""
    plain = resolve(schema, root)
    if (branches := plain.get("anyOf") or plain.get("oneOf")) and "properties" not in plain:
        return [one for branch in branches for one in _by_type(resolve(branch, root))]
    return _by_type(plain)


def coerce(value: Any, schema: Any, root: Schema) -> Any:
    """Make the conversions that lose nothing: "3" where a number is wanted, 3 where text is."""
    branches = {branch.get("type"): branch for branch in alternatives(schema, root)}
    if isinstance(value, dict) and "object" in branches:
        fields = branches["object"].get("properties", {})
        return {name: coerce(item, fields.get(name), root) for name, item in value.items()}
    if isinstance(value, list) and "array" in branches:
        return [coerce(item, branches["array"].get("items"), root) for item in value]
    if None in branches:
        return value
    numeric = "number" in branches or "integer" in branches
    if type(value) is str and numeric and "string" not in branches and _NUMBER.fullmatch(value):
        return float(value) if "." in value else int(value)
    if type(value) in (int, float) and "string" in branches and not numeric:
        return str(value)
    return value


def mismatches(
    value: Any,
    schema: Schema,
    is_unknown: Callable[[Any], bool] = lambda _: False,
    *,
    formats: FormatChecker | None = None,
) -> list[str]:
    """Each way in which `value` misses `schema`. Parts that `is_unknown` are not judged."""
    # With an empty registry a remote $ref is an error, never a download.
    validator = validator_for(schema, Draft202012Validator)(
        schema, registry=Registry(), format_checker=formats
    )
    try:
        errors = [error for error in validator.iter_errors(value) if _stands(error, is_unknown)]
    except (Unresolvable, RecursionError):
        return ["the schema has a $ref that cannot be followed"]
    return [_describe(error) for error in errors]


def _stands(error: ValidationError, is_unknown: Callable[[Any], bool]) -> bool:
    if is_unknown(error.instance):
        return False
    standing = {e.relative_schema_path[0] for e in error.context if _stands(e, is_unknown)}
    return standing == {e.relative_schema_path[0] for e in error.context}


def _describe(error: ValidationError) -> str:
    place = error.json_path.removeprefix("$").removeprefix(".")
    message = error.message.replace(repr(error.instance), preview(error.instance, 120))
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
    for name in str(pointer).split("/")[1:]:
        key = name.replace("~1", "/").replace("~0", "~")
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
