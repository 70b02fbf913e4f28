"""JSON values: making them, comparing them and showing a bounded part of them."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

_SHORTEST_TEXT = 24
# JSON spells a control character with six bytes.
_LONGEST_ESCAPE = 6
_SORTED = json.JSONEncoder(sort_keys=True)
_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def to_json_value(value: Any) -> Any:
    """What a model or a server sent, as JSON data that any store accepts."""
    plain = to_jsonable_python(value, inf_nan_mode="null", bytes_mode="base64", fallback=str)
    text = json.dumps(plain, ensure_ascii=False).encode(errors="replace")
    return json.loads(text, parse_constant=lambda _: None)


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each half of an emoji, which no store or model takes."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def unique_keys(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """An object that loses no value: a second `id` becomes `id_2`."""
    listed = list(pairs)
    if len(taken := dict(listed)) == len(listed):
        return taken
    unique: dict[Any, Any] = {}
    numbers: dict[Any, int] = {}
    for name, value in listed:
        key = name
        while key in unique or (key is not name and key in taken):
            numbers[name] = numbers.get(name, 1) + 1
            key = f"{name}_{numbers[name]}"
        unique[key] = value
    return unique


def to_json(value: Any) -> str:
    return _COMPACT.encode(value)


def to_text(value: Any) -> str:
    """A value as it reads inside longer text."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def sentences(*parts: str) -> str:
    """The parts as one text. A tool's or a model's words may lack their full stop."""
    said = filter(None, map(str.strip, parts))
    return " ".join(part if part.endswith((".", "!", "?")) else f"{part}." for part in said)


def digest(*values: Any) -> str:
    return hashlib.sha256(_SORTED.encode(values).encode()).hexdigest()[:24]


def plain(value: Any) -> Any:
    """`value` with 10.0 as 10."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def nesting(value: Any) -> int:
    """How many lists and objects deep `value` is, up to a thousand."""
    depth, level = 0, [value]
    while depth < 1000 and (level := [v for v in level if isinstance(v, list | dict)]):
        depth += 1
        level = [v for part in level for v in (part.values() if isinstance(part, dict) else part)]
    return depth


def size_up_to(value: Any, most: float) -> int:
    """About the bytes of `value` as JSON, without escapes. Counting stops once past `most`."""
    size, parts = 0, [value]
    while parts and size <= most:
        part = parts.pop()
        if isinstance(part, str):
            is_counted = part.isascii() or len(part) > most
            size += 2 + len(part if is_counted else part.encode(errors="replace"))
        elif isinstance(part, dict):
            if (size := size + 1 + 2 * len(part)) <= most:
                parts += part
                parts += part.values()
        elif isinstance(part, (list, tuple)):
            if (size := size + 1 + len(part)) <= most:
                parts += part
        elif isinstance(part, int):
            size += 1 + (abs(part) >> 1).bit_length() * 3 // 10
        elif isinstance(part, float):
            size += len(str(part))
        else:
            size += len(part) if isinstance(part, bytes) else 4 if part is None else 1
    return size


def several(given: Iterable[Any]) -> list[Any]:
    """A list, also of one text or one object, which would fall into its letters or its keys."""
    return [given] if isinstance(given, str | dict | BaseModel) else list(given)


def is_empty(value: Any) -> bool:
    return value in (None, [], {}) or (isinstance(value, str) and not value.strip())


def shrink(value: Any, limit: int) -> Any:
    """`value` itself if its JSON fits in `limit` bytes, else a copy of the same shape that does.

    Long texts and lists keep their start and their end, with a mark that says what was left out.
    """
    if _fits(value, limit):
        return value
    room = limit
    while room >= _SHORTEST_TEXT:
        with suppress(OverflowError):
            if _fits(smaller := _cut(value, room, limit), limit):
                return smaller
        room = room * 3 // 4
    return _cut_text(to_json(value), limit // 8)


def preview(value: Any, limit: int) -> str:
    """One line of JSON, of about `limit` bytes at most."""
    return to_json(shrink(value, limit))


def _fits(value: Any, limit: int) -> bool:
    if (least := size_up_to(value, limit)) * _LONGEST_ESCAPE <= limit:
        return True
    return least <= limit and len(to_json(value).encode(errors="replace")) <= limit


def _cut_text(text: str, chars: int) -> str:
    if len(text) <= chars + _SHORTEST_TEXT:
        return text
    tail = chars // 3
    return f"{text[: chars - tail]}…[{len(text) - chars} more chars]…{text[len(text) - tail :]}"


def _cut(whole: Any, chars: int, limit: int) -> Any:
    """A smaller copy. Raises `OverflowError` as soon as that is sure to be over `limit`."""
    items, size = max(2, chars // 16), 0

    def cut(value: Any, depth: int) -> Any:
        nonlocal size
        value = _cut_text(value, chars) if isinstance(value, str) else value
        if (size := size + (len(value) + 2 if isinstance(value, str) else 2)) > limit:
            raise OverflowError
        if not isinstance(value, list | dict) or not value:
            return value
        if depth == 0:
            return f"…[{len(value)} {'items' if isinstance(value, list) else 'fields'}]…"
        if isinstance(value, dict):
            # Field names are the shape, so more of them are kept than of a list's items.
            kept = {name: cut(value[name], depth - 1) for name in islice(value, items * 6)}
            more = len(value) - len(kept)
            return {**kept, "…": f"{more} more"} if more else kept
        if len(value) <= items:
            return [cut(item, depth - 1) for item in value]
        head = [cut(item, depth - 1) for item in value[: items - 1]]
        return [*head, f"…[{len(value) - items} more items]…", cut(value[-1], depth - 1)]

    return cut(whole, items)
