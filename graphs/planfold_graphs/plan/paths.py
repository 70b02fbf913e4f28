"""Plain paths such as `.rows[0].name`, and following one into a value."""

import json
import re
from collections import deque
from itertools import islice
from typing import Any

from planfold_graphs.basics.fences import unfenced
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import preview

SEGMENT = r"""\.([\w$@#:-]+(?: \w+)*)|\[(-?\d{1,9}|\*)\]|\["([^"]*)"\]|\['([^']*)'\]"""
_MOST_PLACES = 200


def segments(path: str) -> list[str | slice]:
    """A path's field names and indexes; `[*]` is a slice."""
    return [
        slice(None) if index == "*" else name or index or double or single
        for name, index, double, single in re.findall(SEGMENT, path)
    ]


def follow(value: Any, path: list[str | slice]) -> Any:
    """Raises `LookupError` with the reason if the path leads nowhere."""
    holder: dict[str, Any] = {}
    for position, key in enumerate(path):
        value = parsed_if_json(unfenced(value, amid_words=True) if type(value) is str else value)
        if isinstance(value, list) and isinstance(key, slice):
            return [follow(item, path[position + 1 :]) for item in value]
        if isinstance(value, list) and is_index(str(key)):
            if not -len(value) <= int(str(key)) < len(value):
                raise LookupError(f"the list has {len(value)} items.")
            value = value[int(str(key))]
        elif isinstance(value, dict) and isinstance(key, str):
            if key not in value:
                raise LookupError(no_field(key, value))
            holder, value = value, value[key]
        else:
            hint = _way_out(value, path[-1], holder)
            raise LookupError(f"the value there is {preview(value, 200)}.{hint}")
    return value


def _way_out(dead_end: Any, wanted: str | slice, holder: dict[str, Any]) -> str:
    if dead_end and isinstance(dead_end, list):
        return " It is a list, so [0] or [*] comes first."
    is_beside = isinstance(wanted, str) and holder.get(wanted, dead_end) is not dead_end
    return f" The field {wanted!r} is beside it, not in it." if is_beside else ""


def _path_to(name: str, value: Any) -> str | None:
    """The shortest path to a field called `name`, by the first item of each list."""
    places = deque([("", value)])
    for _ in range(_MOST_PLACES):
        if not places:
            break
        path, here = places.popleft()
        if isinstance(here, dict) and name in here:
            return f"{path}.{name}"
        if isinstance(here, dict):
            fields = islice(here.items(), _MOST_PLACES)
            places += [(f"{path}.{key}", inner) for key, inner in fields if key.isidentifier()]
        elif isinstance(here, list) and here:
            places.append((f"{path}[{'*' if here[1:] else 0}]", here[0]))
    return None


def is_index(key: str) -> bool:
    return bool(re.fullmatch(r"-?\d{1,9}", key))


def no_field(key: str, value: dict[str, Any]) -> str:
    # Beside `order_id`, the `id` of a customer further in is not the one that was meant.
    has_like = any(key.casefold() in name.casefold() for name in value)
    inner = None if has_like else _path_to(key, value)
    hint = suggest(key, value) + (f" There is one further in, at {inner[1:]}." if inner else "")
    return f"there is no field {key!r} among {preview(list(value), 300)}.{hint}"


def parsed_if_json(value: Any) -> Any:
    """Many tools return JSON as text, and models fence it; a path may reach into it."""
    if isinstance(value, str) and (text := unfenced(value)).lstrip()[:1] in ("{", "["):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            pass
    return value
