"""Where the references in a text begin and end, in time that is linear in its length."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from planfold_graphs.plan.paths import SEGMENT

NAME = r"[^\W\d]\w*"
_TOKEN = re.compile(
    rf"(?P<escape>\$\$\{{)|\$\{{\s*(?P<root>{NAME})(?P<path>(?:{SEGMENT})*)\s*\}}"
    r"|\$\{[^}]{0,80}\}?"
)
_FILTER_MARK = re.compile(r"[\[|(]|\.[{*]|^\$\{\s*\{")
_DELIMITER = re.compile(r"""\\.|\$?\$\{|[{}'"`]""")
_DEEPEST = 16
_LONGEST_CACHED = 2_000


class Token(NamedTuple):
    kind: Literal["escape", "path", "filter", "unclosed", "malformed"]
    text: str
    start: int
    # Of a plain path.
    root: str = ""
    path: str = ""

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_reference(self) -> bool:
        return self.kind in ("path", "filter")


def scan(text: str) -> tuple[Token, ...]:
    """Each `${` of `text`, but for those inside a filter."""
    if "${" not in text:
        return ()
    return _cached(text) if len(text) <= _LONGEST_CACHED else tuple(_tokens(text))


def replace_tokens(text: str, change: Callable[[Token], str]) -> str:
    pieces, position = [], 0
    for token in scan(text):
        pieces += [text[position : token.start], change(token)]
        position = token.end
    return "".join(pieces) + text[position:]


def closing(text: str, start: int) -> int | None:
    """The end of the reference or the quoted text that opens at `start`."""
    awaited: list[str] = []
    for match in _DELIMITER.finditer(text, start):
        mark, is_quoted = match[0], bool(awaited) and awaited[-1] != "}"
        if awaited and mark == awaited[-1]:
            awaited.pop()
        elif mark == "${" or not (is_quoted or mark[0] == "\\"):
            awaited.append("}" if mark[-1] == "{" else mark)
        if not awaited:
            return match.end()
        if len(awaited) > _DEEPEST:
            break
    return None


@lru_cache(maxsize=2048)
def _cached(text: str) -> tuple[Token, ...]:
    return tuple(_tokens(text))


def _tokens(text: str) -> Iterator[Token]:
    position, may_close = 0, True
    while match := _TOKEN.search(text, position):
        start = match.start()
        if match["root"]:
            token = Token("path", match[0], start, match["root"], match["path"])
        elif match["escape"]:
            token = Token("escape", match[0], start)
        elif may_close and (end := closing(text, start)):
            whole = text[start:end]
            token = Token("filter" if _FILTER_MARK.search(whole) else "malformed", whole, start)
        else:
            # To search the rest again for each later `${` would take quadratic time.
            is_filter, may_close = may_close and _FILTER_MARK.search(match[0]), False
            token = Token("unclosed" if is_filter else "malformed", match[0], start)
        yield token
        position = token.end
