"""Finding what a model meant in what it wrote."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from planfold_graphs.basics.coercion import coerce
from planfold_graphs.basics.schemas import Schema, mismatches
from planfold_graphs.basics.values import to_json_value
from planfold_graphs.llm.formats import FORMATS
from planfold_graphs.llm.loose_json import Unclosed, respelt
from planfold_graphs.llm.strict import from_strict

_OPENING = r"(?:<(?:think|thinking|reasoning)>|\[think\])"
_CLOSING = r"(?:</(?:think|thinking|reasoning)>|\[/think\])"
_THOUGHT_START = re.compile(rf"\s*{_OPENING}", re.IGNORECASE)
_THOUGHT_END = re.compile(_CLOSING, re.IGNORECASE)
# Where a tag is spoken of: in code, in quotes, or in mid-sentence.
_QUOTING = re.compile(
    rf"^```.*?^```|`[^`\n]*`|[\"'“‘「(*](?:{_OPENING}[^<\[]*)?{_CLOSING}[\"'”’」)*]"
    rf"|(?:(?<=[\w,:] )|(?<=[\u3040-\u9fff]))(?:{_OPENING}[^<\[]*)?{_CLOSING}(?!\n\n|\s*\{{)",
    re.IGNORECASE | re.DOTALL | re.MULTILINE,
)
_JSON_START = re.compile(r"""\{[\s\ufeff\u200b]*(?:["'}]|/[/*]|[^\W\d]\w*+\s*:)|\[""")
_decoder = json.JSONDecoder(strict=False)


class UnusableReply(Exception):
    """A reply that cannot be used. The message is shown to the model when it is asked again."""


def without_thoughts(text: str) -> str:
    """`text` after any thinking. Some servers drop the opening tag, so the closing one decides."""
    end = position = 0
    text = text.removeprefix("\ufeff")
    is_thinking = _THOUGHT_START.match(text)
    spans = (quote.span() for quote in _QUOTING.finditer(text)) if _THOUGHT_END.search(text) else ()
    quoted = {tag.start() for span in spans for tag in _THOUGHT_END.finditer(text, *span)}
    for tag in _THOUGHT_END.finditer(text):
        if tag.start() in quoted and not is_thinking:
            continue
        # A tag inside a whole JSON value is a part of that value.
        while start := _JSON_START.search(text, position, tag.start()):
            try:
                position = _decoder.raw_decode(text, start.start())[1]
            except (ValueError, RecursionError):
                position = start.end()
        if position <= tag.start():
            end = position = tag.end()
            is_thinking = _THOUGHT_START.match(text, end)
    return "" if is_thinking else text[end:].lstrip()


def json_values(text: str) -> list[Any]:
    """The outermost JSON values in a reply, the last one first."""
    try:
        return [to_json_value(_decoder.decode(text))]
    except (ValueError, RecursionError):
        text = without_thoughts(text)
    found: list[Any] = []
    position = 0
    while start := _JSON_START.search(text, position):
        try:
            value, position = _decoded(text, start.start())
            found.append(to_json_value(value))
        except Unclosed:
            raise UnusableReply("The JSON in the reply is cut short.") from None
        except json.JSONDecodeError as error:
            # Looking inside an object that was cut short could take half a plan for a plan.
            if error.pos >= len(text.rstrip("` \n")) or error.msg.startswith("Unterminated"):
                raise UnusableReply("The JSON in the reply is cut short.") from None
            if start[0] != "[" and text.count("{", start.start(), text.find("}", error.pos)) > 1:
                raise UnusableReply(f"The JSON in the reply is not valid: {error}") from None
            position = max(error.pos, start.end())
        except (ValueError, RecursionError):
            raise UnusableReply("The JSON in the reply is nested too deeply.") from None
    return found[::-1]


def json_value(text: str) -> Any:
    """The one JSON value that `text` is. Raises `ValueError` or `RecursionError`."""
    text = text.strip().removeprefix("\ufeff").lstrip()
    try:
        value, end = _decoded(text, 0)
    except Unclosed:
        raise ValueError("It is cut short.") from None
    if end < len(text):
        raise json.JSONDecodeError("Extra data", text, end)
    return value


def _decoded(text: str, start: int) -> tuple[Any, int]:
    try:
        return _decoder.raw_decode(text, start)
    except json.JSONDecodeError as error:
        if not text.startswith(("{", "["), start):
            raise
        strict, end = respelt(text, start)
        with suppress(json.JSONDecodeError):
            return _decoder.decode(strict or ""), end
        # What was read past belongs to the broken value, and is no value of its own.
        raise json.JSONDecodeError(error.msg, text, max(error.pos, end - 1)) from None


def json_object(text: str, key: str) -> dict[str, Any]:
    """The object with `key` in a reply, through fences, prose, thinking and an extra wrapper."""
    for value in json_values(text):
        for candidate in _wrapped(value):
            if key in candidate:
                return candidate
    raise UnusableReply(f'The reply holds no JSON object with "{key}".')


def _wrapped(value: Any) -> Iterator[dict[str, Any]]:
    while isinstance(value, dict | list):
        inside = list(value.values()) if isinstance(value, dict) else value
        if isinstance(value, dict):
            yield value
            yield from (inner for inner in inside if isinstance(inner, dict))
        value = inside[0] if len(inside) == 1 else None


def value_in(text: str, schema: Schema, is_wrapped: bool = False) -> Any:
    """The value in a reply that satisfies `schema`. It `is_wrapped` if asked for as `value`."""
    value = (json_values(text) or [without_thoughts(text).strip()])[0]
    if is_wrapped and isinstance(value, dict) and list(value) == ["value"]:
        value = value["value"]
    elif not is_wrapped and (required := schema.get("required")):
        value = json_object(text, required[0])
    value = coerce(from_strict(value, schema), schema, schema)
    if problems := mismatches(value, schema, formats=FORMATS):
        raise UnusableReply(f"The reply misses its schema: {'; '.join(problems[:8])}")
    return value
