"""JSON as models write it. Only its spelling is mended: nothing that is missing is made up."""

import json
import re

_PART = re.compile(
    r"""(?P<blank>[\s\ufeff\u200b]+|//[^\n]*|/\*.*?(?:\*/|\Z))
    |(?P<text>"(?:[^"\\]|\\.)*+")
    |(?P<single>'(?:[^'\\]|\\.)*+')
    |(?P<key>[^\W\d]\w*+(?=\s*:))
    |(?P<word>-?\d[\d.eE+-]*|(?:true|false|null|True|False|None)\b)
    |(?P<mark>[][{}:,])""",
    re.VERBOSE | re.DOTALL,
)
_UNFINISHED = re.compile(r"""["'].*|\S*[`\s]*""", re.DOTALL)
_PYTHONS = {"True": "true", "False": "false", "None": "null"}
_REQUOTED = {"\\'": "'", '"': '\\"'}


class Unclosed(ValueError):
    """The text ends inside the value."""


def respelt(text: str, start: int) -> tuple[str | None, int]:
    """The object or list at `start` in strict spelling, and its end.

    It drops trailing commas, comments and invisible marks, and takes single quotes, bare keys and
    Python's constants. At anything else it gives None, and where that stands.
    """
    parts: list[str] = []
    opened: list[str] = []
    position = start
    while found := _PART.match(text, position):
        kind, part, position = found.lastgroup, found[0], found.end()
        if kind == "single":
            inside = re.sub(r'\\.|"', lambda m: _REQUOTED.get(m[0], m[0]), part[1:-1])
            parts.append(f'"{inside}"')
        elif kind == "key":
            # Anywhere else it is prose, such as a URL in brackets.
            if opened[-1] != "{" or parts[-1] not in ("{", ","):
                return None, found.start()
            parts.append(json.dumps(part))
        elif part in ("]", "}"):
            if parts[-1] == "," and parts[-2] not in ("[", "{"):
                parts.pop()
            parts.append(part)
            opened.pop()
            if not opened:
                return " ".join(parts), position
        elif kind != "blank":
            if part in ("[", "{"):
                opened.append(part)
            parts.append(_PYTHONS.get(part, part))
    # One bracket before a word is prose.
    if len(parts) > 1 and _UNFINISHED.fullmatch(text, position):
        raise Unclosed
    return None, position
