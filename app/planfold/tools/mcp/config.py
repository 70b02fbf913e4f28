"""Reading the `mcpServers` JSON file."""

import json
import re
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, field_validator

from planfold.text import read_text
from planfold_graphs.basics.credentials import credentials_in, credentials_in_command
from planfold_graphs.basics.redaction import redact, register
from planfold_graphs.errors import ConfigError

Declared = Literal["read", "idempotent", "write"]

_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.DOTALL)
_FENCE = re.compile(r"^[ \t]*```\w*[ \t]*$", re.MULTILINE)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[\]}}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_EXAMPLE = '{"mcpServers": {"time": {"command": "mcp-server-time"}}}'
_SHORTEST_SECRET = 4
# Hiding these would only garble messages.
_COMMON_SETTINGS = {"true", "false", "debug", "info", "warn", "warning", "error", "none"}
# Keys of other clients that cannot be passed over without changing what the server may do.
_REPLACEMENTS = {"envFile": "env", "excludeTools": "disabledTools", "includeTools": "disabledTools"}


class ServerConfig(BaseModel):
    """One entry. Keys that other MCP clients keep in the same file are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, hide_input_in_errors=True)

    command: str = ""
    args: list[str] = Field([], repr=False)
    env: dict[str, str] = Field({}, repr=False)
    cwd: Path | None = None
    url: str = Field("", validation_alias=AliasChoices("url", "serverUrl", "httpUrl"), repr=False)
    headers: dict[str, str] = Field({}, repr=False)
    disabled: bool = False
    disabled_tools: list[str] = Field([], alias="disabledTools")
    prefix: str = Field("", pattern=r"^[A-Za-z0-9_-]*$")
    effects: dict[str, Declared] = {}
    shared: bool = False
    max_sessions: int = Field(16, ge=1, alias="maxSessions")
    idle_seconds: float = Field(1800, gt=0, allow_inf_nan=False, alias="idleSeconds")
    _expanded: list[str] = []

    @field_validator("env", "headers", mode="before")
    @classmethod
    def _spell_booleans(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        return {k: json.dumps(v) if isinstance(v, bool) else v for k, v in values.items()}

    def credentials(self) -> list[str]:
        """Its secrets, for masking everywhere. Its own messages lose what only may be one too."""
        settings = [*self.env.items(), *self.headers.items(), ("", self.url)]
        named = (secret for setting in settings for secret in credentials_in(*setting))
        return [*named, *credentials_in_command(self.args)]

    def redact(self, text: str) -> str:
        """`text` without any value of this entry that may be a secret."""
        url = urlsplit(self.url)
        in_url = [url.password or "", *(pair.partition("=")[2] for pair in url.query.split("&"))]
        secrets = {
            *self.credentials(),
            *self._expanded,
            *self.env.values(),
            *self.headers.values(),
            *(value.rpartition(" ")[2] for value in self.headers.values()),
            *in_url,
            *map(unquote, in_url),
        }
        hidden = (
            s for s in secrets if len(s) >= _SHORTEST_SECRET and s.lower() not in _COMMON_SETTINGS
        )
        return redact(text, hidden, inside_words=True)


class _Mistake(Exception):
    """What is wrong, and the keys that lead to it."""

    def __init__(self, message: str, *keys: str) -> None:
        super().__init__(message)
        self.keys = keys


def read_servers(path: Path, environ: Mapping[str, str]) -> dict[str, ServerConfig]:
    """The enabled servers by name. Errors give the line and never quote a value."""
    # Editors allow comments and trailing commas in this file, and it is often copied from a
    # README with its fence. Line numbers are kept. JSON5 would drop the backslashes of a path.
    text = _FENCE.sub("", read_text(path))
    text = _COMMENT.sub(lambda m: m[1] or "\n" * m[0].count("\n"), text)
    text = _TRAILING_COMMA.sub(lambda m: m[1] or " ", text)
    if not text.strip():
        raise ConfigError(f"{path} is empty. It should look like {_EXAMPLE}")
    try:
        entries = _entries(json.loads(text, object_pairs_hook=_without_repeats))
    except json.JSONDecodeError as error:
        hint = " Write each backslash twice." if "escape" in error.msg else ""
        raise ConfigError(f"{path}, line {error.lineno}: not JSON. {error.msg}.{hint}") from None
    except _Mistake as mistake:
        raise ConfigError(f"{path}, line {_line(text, mistake.keys)}: {mistake}") from None
    servers = {}
    for name, entry in entries.items():
        try:
            if server := _server(entry, environ, path.absolute().parent):
                servers[name] = server
        except _Mistake as mistake:
            line = _line(text, (name, *mistake.keys))
            raise ConfigError(f"{path}, line {line}, server {name!r}: {mistake}") from None
    return servers


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique: dict[str, Any] = {}
    for key, value in pairs:
        if key in unique:
            raise _Mistake(f"{key!r} is given twice. Rename or remove one.", key, key)
        unique[key] = value
    return unique


def _entries(document: Any) -> dict[str, Any]:
    if isinstance(document, dict):
        entries = document.get("mcpServers", document.get("servers"))
        if isinstance(entries, dict):
            return entries
    raise _Mistake(f'there is no "mcpServers" object. The file should look like {_EXAMPLE}')


def _server(entry: Any, environ: Mapping[str, str], folder: Path) -> ServerConfig | None:
    if not isinstance(entry, dict):
        raise _Mistake('it must be an object with a "command" or a "url".')
    if entry.get("disabled") is True or entry.get("enabled") is False:
        return None
    _refuse_misspellings(entry)
    expanded: list[str] = []
    entry = {
        key: _expand(value, key, environ, expanded)
        for key, value in entry.items()
        if value is not None
    }
    try:
        server = ServerConfig.model_validate(entry)
    except ValidationError as error:
        first = error.errors()[0]
        keys = [str(key) for key in first["loc"]]
        raise _Mistake(f"{'.'.join(keys)}: {first['msg']}.", *keys) from None
    if server.disabled:
        return None
    server._expanded = expanded
    server.command, server.url = server.command.strip(), server.url.strip()
    server.headers = {name.strip(): value.strip() for name, value in server.headers.items()}
    server.cwd = server.cwd and folder / server.cwd.expanduser()
    _check_transport(server, entry)
    register(server.credentials())
    return server


def _refuse_misspellings(entry: dict[str, Any]) -> None:
    known = [field.alias or name for name, field in ServerConfig.model_fields.items()]
    for key in entry:
        if key in _REPLACEMENTS:
            raise _Mistake(f"{key} is not supported. Use {_REPLACEMENTS[key]}.", key)
        if key not in known and (close := get_close_matches(key.lower().strip(), known, 1, 0.8)):
            raise _Mistake(f"{key!r} is not a key. Did you mean {close[0]}?", key)


def _expand(value: Any, key: str, environ: Mapping[str, str], expanded: list[str]) -> Any:
    if isinstance(value, dict):
        return {name: _expand(item, name, environ, expanded) for name, item in value.items()}
    if isinstance(value, list):
        return [_expand(item, key, environ, expanded) for item in value]
    if not isinstance(value, str):
        return value
    if "${input:" in value:
        raise _Mistake("${input:...} needs an editor. Use ${NAME}, and set that variable.", key)

    def look_up(match: re.Match[str]) -> str:
        name, default = match.groups()
        if default is not None and not environ.get(name):
            return str(default)
        if name not in environ:
            raise _Mistake(f"the variable {name} is not set. Set it, or disable the server.", key)
        expanded.append(environ[name].strip())
        return environ[name]

    return _VARIABLE.sub(look_up, value)


def _check_transport(server: ServerConfig, entry: dict[str, Any]) -> None:
    if bool(server.command) == bool(server.url):
        raise _Mistake('give either a "command" or a "url".')
    for key in ("type", "transport"):
        if entry.get(key) in ("sse", "ws", "websocket"):
            advice = "Give the server's streamable HTTP URL, which often ends in /mcp."
            raise _Mistake(f"the {entry[key]} transport is not supported. {advice}", key)
    if server.url and not _is_http_url(server.url):
        raise _Mistake("the url must look like https://example.com/mcp.", "url")
    for name, value in server.headers.items():
        if not re.fullmatch(r"[\w-]+: [ -~]*", f"{name}: {value}", re.ASCII):
            raise _Mistake("a header holds a character that HTTP forbids.", "headers", name)


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _line(text: str, keys: tuple[str, ...]) -> int:
    """The line of the last of `keys` that is found, each being sought after the one before."""
    position = 0
    for key in keys:
        pattern = re.compile(rf"{re.escape(json.dumps(key, ensure_ascii=False))}\s*:")
        if found := pattern.search(text, position):
            position = found.end()
    return text.count("\n", 0, position) + 1
