"""The rules that OpenAI's strict mode puts on a JSON Schema, from its structured outputs guide."""

import re

MAX_PROPERTIES = 5000
MAX_LEVELS = 10
MAX_ENUM_VALUES = 1000
FORBIDDEN = (
    *("oneOf", "allOf", "not", "if", "then", "else"),
    *("dependentRequired", "dependentSchemas", "patternProperties"),
)


def name_problems(name):
    """Why `name` cannot be the name of a function or a schema."""
    if isinstance(name, str) and re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        return []
    return [f"name {name!r} must be 1 to 64 letters, digits, _ and -"]


def strict_problems(schema):
    """Every rule that `schema` breaks."""
    problems = []
    if schema.get("type") != "object" or "anyOf" in schema:
        problems.append("#: the root must be an object")
    parts = list(_parts(schema, "#", 0))
    for place, part, _ in parts:
        problems += [f"{place}: {problem}" for problem in _own_problems(part, schema)]
    objects = [(part, level) for _, part, level in parts if isinstance(part, dict)]
    for what, count, limit in [
        ("properties", sum(len(part.get("properties", ())) for part, _ in objects), MAX_PROPERTIES),
        ("enum values", sum(len(part.get("enum", ())) for part, _ in objects), MAX_ENUM_VALUES),
        ("levels", max(level for _, level in objects), MAX_LEVELS),
    ]:
        if count > limit:
            problems.append(f"#: {count} {what} exceed the limit of {limit}")
    return problems


def _has_type(part, wanted):
    kinds = part.get("type")
    return wanted in (kinds if isinstance(kinds, list) else [kinds])


def _parts(part, place, level):
    if not isinstance(part, dict):
        yield place, part, level
        return
    level += _has_type(part, "object")
    yield place, part, level
    for name, child in part.get("properties", {}).items():
        yield from _parts(child, f"{place}/properties/{name}", level)
    for index, child in enumerate(part.get("anyOf", ())):
        yield from _parts(child, f"{place}/anyOf/{index}", level)
    if "items" in part:
        yield from _parts(part["items"], f"{place}/items", level)
    for name, child in part.get("$defs", {}).items():
        yield from _parts(child, f"{place}/$defs/{name}", 0)


def _own_problems(part, root):
    if not isinstance(part, dict):
        yield "a schema must be an object"
        return
    yield from (f"{word} is not permitted" for word in FORBIDDEN if word in part)
    if "$ref" in part:
        if part["$ref"] not in ["#", *(f"#/$defs/{name}" for name in root.get("$defs", ()))]:
            yield f"$ref {part['$ref']!r} points to nothing"
        if len(part) > 1:
            yield "$ref cannot have other keywords beside it"
    elif "type" not in part and "anyOf" not in part:
        yield "a schema must have a 'type' key"
    fields = (branch.get("properties") for branch in part.get("anyOf", ()))
    firsts = [next(iter(found.items())) for found in fields if found]
    if any(first in firsts[:at] for at, first in enumerate(firsts)):
        yield "objects provided via 'anyOf' must not share identical first keys"
    if _has_type(part, "array") and "items" not in part:
        yield "an array must have 'items'"
    if _has_type(part, "object"):
        if part.get("additionalProperties") is not False:
            yield "'additionalProperties' must be false"
        if sorted(part.get("required", ())) != sorted(part.get("properties", ())):
            yield "'required' must list every key in 'properties', and no other"
