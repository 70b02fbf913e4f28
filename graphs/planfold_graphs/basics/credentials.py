"""Telling the credentials from the plain settings in variables, headers, URLs and command lines.

What is found is masked in results too, so a region, a folder or a project's id must not be.
"""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_SECRET_NAME = re.compile(
    r"((api|access|secret|private|auth|app|license|subscription)[_-]?keys?|token|secret|password"
    r"|passwd|passphrase|credentials?|authorization|cookie|(\b|_)(pat|pass|auth|sig|bearer))$",
    re.IGNORECASE,
)
_PLAIN_NAME = re.compile(
    r"(ids?|ref|name|model|version|dir|path|file|host|bucket|project|org|workspace|tenant|account"
    r"|database|db|repo|repository|branch|commit|sha|channel)$",
    re.IGNORECASE,
)
# A long run of letters and digits, such as no name has.
_RANDOM = re.compile(r"(?<![A-Za-z\d])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{16}")
_TOKEN = re.compile(r"[\w+=-][\w+=./-]*")
_PATH = re.compile(r"(~|\.{0,2}|[A-Za-z]:)[/\\].*\.\w{2,5}")
_URL = re.compile(r"[\w+.-]+://(?:([^/?#]*)@)?[^/?#]*([^?#]*)\??([^#]*)")
_PAIR = re.compile(r"([\w.-]+)\s*(?:=|:(?!//))\s*(.+)", re.DOTALL)
_SCHEME = re.compile(r"^(Bearer|Basic|Token|Bot|ApiKey)\s+", re.IGNORECASE)


def is_plainly_secret(name: str, value: str) -> bool:
    """A bare `key` is as often one to sort or look up by, so that must also look the part."""
    is_key = name.lower().endswith("key") and _RANDOM.search(value)
    return bool(is_key or _SECRET_NAME.search(name))


def credentials_in(name: str, value: str) -> Iterator[str]:
    """The parts of a setting that are secret, going by its name and its looks."""
    value = value.strip()
    if url := _URL.fullmatch(value):
        yield from _in_url(*url.groups(""))
    elif _PATH.fullmatch(value):
        return
    elif _SECRET_NAME.search(name) or _SCHEME.match(value):
        yield _SCHEME.sub("", value)
        if name.lower().endswith("cookie"):
            yield from _in_pairs(value.split(";"))
    elif len(parts := re.split(r"[;,\s]+", value)) > 1 or _PAIR.fullmatch(value.rstrip("=")):
        yield from _in_pairs([value, *parts] if len(parts) > 1 else parts)
    elif _TOKEN.fullmatch(value) and not _PLAIN_NAME.search(name):
        is_key = name.lower().endswith("key") and re.search(r"\d", value)
        if is_key or _RANDOM.search(value):
            yield value


def credentials_in_command(args: Iterable[str]) -> Iterator[str]:
    """Of `--token X`, `--token=X`, `-e TOKEN=X`, `--header "Authorization: X"` or a URL."""
    option = ""
    for arg in args:
        yield from credentials_in("" if arg.startswith("-") else option, arg)
        option = arg if arg.startswith("-") and "=" not in arg else ""


def _in_url(user: str, path: str, query: str) -> Iterator[str]:
    name, _, password = user.partition(":")
    found = [password] if password else [*credentials_in("", name)]
    found += (secret for part in path.split("/") for secret in credentials_in("", part))
    found += _in_pairs(query.split("&"))
    yield from (spelling for secret in found for spelling in (secret, unquote(secret)))


def _in_pairs(parts: list[str]) -> Iterator[str]:
    for part in parts:
        if pair := _PAIR.fullmatch(part.strip()):
            yield from credentials_in(pair[1], pair[2])
