"""A tool's schema with a `$ref` or a choice at its root, where models and servers want fields."""

from typing import Any

from planfold_graphs.basics.schemas import Schema, allowed_values, alternatives
from planfold_graphs.basics.values import preview

_COMBINING = ("oneOf", "anyOf", "allOf", "$ref")


def with_fields(schema: Schema) -> tuple[Schema, str]:
    """`schema` with each variant's arguments among its own too, and which go together, in words."""
    if not any(keyword in schema for keyword in _COMBINING):
        return schema, ""
    variants = [v for v in alternatives(schema, schema) if v.get("type", "object") == "object"]
    forms: dict[str, list[Any]] = {}
    for variant in variants:
        for name, field in variant.get("properties", {}).items():
            if field not in forms.setdefault(name, []):
                forms[name].append(field)
    fields = {name: {"anyOf": found} if found[1:] else found[0] for name, found in forms.items()}
    required = [name for name in fields if all(name in v.get("required", ()) for v in variants)]
    own = schema.get("properties", {})
    if not fields.keys() <= own.keys():
        schema = {**schema, "type": "object", "properties": fields | own, "required": required}
    return schema, _in_words(schema) if variants[1:] else ""


def flat(schema: Schema) -> Schema:
    """Without the choice at its root, which OpenAI and Anthropic refuse in a function's schema."""
    return {key: value for key, value in schema.items() if key not in _COMBINING}


def _in_words(schema: Schema) -> str:
    def argument(name: str, variant: Schema) -> str:
        values = allowed_values(variant.get("properties", {}).get(name))
        mark = "" if name in variant.get("required", ()) else "?"
        return name + mark + (f"={preview(values[0], 60)}" if len(values) == 1 else "")

    choice = {key: schema[key] for key in _COMBINING if key in schema}
    sets = [
        ", ".join(
            argument(name, variant)
            for name in dict.fromkeys(
                [*variant.get("properties", ()), *variant.get("required", ())]
            )
        )
        for variant in alternatives(choice, schema)
    ]
    return f"Give {' or '.join(f'({names})' for names in sets)}." if any(sets) else ""
