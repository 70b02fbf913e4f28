"""Masking secrets in whatever a person, a log, the store or a model will see.

`register` makes a secret known to the whole process, as logs are. `also_masking` adds some for one
run. `masked` takes them out of data, and `redact` out of a message, where it may also guess.
"""

import base64
import html
import json
import re
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote, quote_plus

from planfold_graphs.basics.credentials import credentials_in
from planfold_graphs.basics.values import to_json, unique_keys

MASK = "***"
# A shorter secret also occurs inside innocent words, so it is masked only where it stands alone.
_REAL_KEY_LENGTH = 8
_SHORTEST_REGISTERED = 6
# Such as "ollama", "not-needed" or "postgres". To mask these in results would falsify them.
_PLACEHOLDER = re.compile(r"[A-Za-z_-]{1,10}|\d{1,7}")
_KEY_LIKE = re.compile(
    r"\bsk-(?!\d+\b)[\w*.-]{6,}|(?<=Bearer )[\w*.=+/-]{8,}|(?<=://)[^/\s@]+(?=@)"
)

# Each spelling of a secret, the longest first, with how it reads inside JSON text.
_Spellings = dict[str, str]
_in_data: _Spellings = {}
_in_messages: _Spellings = {}
_of_open_runs: dict[object, _Spellings] = {}
_registering = threading.Lock()
_of_this_run: ContextVar[_Spellings | None] = ContextVar("planfold_secrets", default=None)


def register(secrets: Iterable[str | None]) -> None:
    """Mask these from now on, in every run. One that is a mere word is masked only in messages."""
    global _in_data, _in_messages
    known = [s.strip() for s in secrets if s and len(s.strip()) >= _SHORTEST_REGISTERED]
    with _registering:
        _in_data = _joined(_in_data, _spelt(filter(_is_distinct, known)))
        _in_messages = _joined(_in_messages, _spelt(known))


@contextmanager
def also_masking(secrets: Iterable[str]) -> Iterator[None]:
    """Mask these too, however short: in this block, and in the tasks and threads that it starts."""
    given, block = list(secrets), object()
    # The token of `Bearer X`, and the password of a URL, also turn up alone.
    parts = (part for secret in given for part in credentials_in("", secret))
    _of_open_runs[block] = spellings = _spelt([*given, *filter(_is_distinct, parts)])
    token = _of_this_run.set(_joined(_of_this_run.get(), spellings))
    try:
        yield
    finally:
        del _of_open_runs[block]
        _of_this_run.reset(token)


def without_any_runs_secrets(text: str) -> str:
    """For the log of a thread that a tool started, which does not know whose run it serves."""
    for spellings in _of_open_runs.copy().values():
        text = _without(text, spellings)
    return text


def _is_distinct(secret: str) -> bool:
    return len(secret) >= _SHORTEST_REGISTERED and not _PLACEHOLDER.fullmatch(secret)


def masked(value: Any) -> Any:
    """A JSON value without the known secrets, in its keys too. All else is left as it is."""
    if not (spellings := _joined(_in_data, _of_this_run.get())):
        return value
    text = to_json(value)
    present = [spelling for spelling, in_json in spellings.items() if in_json in text]

    def mask(part: Any) -> Any:
        if isinstance(part, dict):
            return unique_keys((mask(key), mask(item)) for key, item in part.items())
        if isinstance(part, list):
            return [mask(item) for item in part]
        if isinstance(part, str):
            return _without(part, present)
        return MASK if type(part) is int and str(part) in present else part

    return mask(value) if present else value


def redact(text: str, secrets: Iterable[str] = (), *, inside_words: bool = False) -> str:
    """A message without the known secrets, these `secrets`, and what looks like a key."""
    given = _spelt(secrets)
    spellings = _joined(_in_messages, _of_this_run.get(), given)
    return _KEY_LIKE.sub(MASK, _without(text, spellings, given if inside_words else {}))


def _without(text: str, spellings: Iterable[str], inside_words: Iterable[str] = ()) -> str:
    for spelling in spellings:
        if spelling not in text:
            continue
        if len(spelling) >= _REAL_KEY_LENGTH or spelling in inside_words:
            text = text.replace(spelling, MASK)
        else:
            text = re.sub(rf"(?<![\w.-]){re.escape(spelling)}(?![\w-]|\.\w)", MASK, text)
    return text


def _joined(*several: _Spellings | None) -> _Spellings:
    given = [spellings for spellings in several if spellings]
    if len(given) == 1:
        return given[0]
    pairs = (pair for spellings in given for pair in spellings.items())
    return dict(sorted(pairs, key=lambda pair: -len(pair[0])))


def _spelt(secrets: Iterable[str]) -> _Spellings:
    found = {one for secret in secrets if secret.strip() for one in _spellings_of(secret)}
    return {one: to_json(one)[1:-1] for one in sorted(found, key=lambda one: (-len(one), one))}


def _spellings_of(secret: str) -> Iterator[str]:
    raw, escaped = secret.encode(errors="replace"), json.dumps(secret)[1:-1]
    yield from (secret, secret.strip(), repr(secret)[1:-1], html.escape(secret))
    yield from (escaped, escaped.replace("/", r"\/"), to_json(secret)[1:-1])
    for encoded in (quote(raw), quote(raw, safe=""), quote_plus(raw)):
        yield from (encoded, re.sub("%..", lambda match: match[0].lower(), encoded))
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        whole = encode(raw).decode()
        yield from (whole, whole.rstrip("="))
        # Inside a longer text, as in `user:secret`, it may begin at any byte of a group of three.
        for before, mixed in enumerate((0, 2, 3)):
            own = encode(bytes(before) + raw)[mixed : (before + len(raw)) * 4 // 3]
            if len(own) >= _REAL_KEY_LENGTH:
                yield own.decode()
