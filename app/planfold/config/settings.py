"""Settings. An option wins over a variable, a variable over `.env`, and that over the TOML file."""

import io
import json
import os
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from dotenv import dotenv_values
from dotenv.parser import parse_stream
from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
)

from planfold.text import known_encoding, read_text
from planfold.webhook import Webhook, distinct
from planfold_graphs.basics.limits import UPLOAD_MB
from planfold_graphs.basics.schemas import suggest
from planfold_graphs.contract.request import NAME_PATTERN, Limits
from planfold_graphs.errors import ConfigError
from planfold_graphs.plan.model import KINDS
from planfold_graphs.runtime.agents import NamedAgent
from planfold_graphs.runtime.config import Specialist
from planfold_graphs.runtime.rules import Rule

_TOML_FILE = Path("planfold.toml")
_ENV_FILE = Path(".env")
_TABLES: dict[str, type[BaseModel]] = {
    "specialists": Specialist,
    "agents": NamedAgent,
    "limits": Limits,
    "rules": Rule,
    "webhooks": Webhook,
}
# Kubernetes and Docker's links set NAME_PORT to the address of each service called NAME.
_SERVICE_LINK = re.compile(r"PLANFOLD_(\w+_)?PORT=(tcp|udp|sctp)://")


def _listed(value: Any) -> Any:
    """A variable gives a list as JSON, or with commas between its items."""
    if not isinstance(value, str) or value.lstrip().startswith('["') or value.strip() == "[]":
        return _table(value)
    return [item.strip() for item in value.split(",") if item.strip()]


def _table(value: Any) -> Any:
    return json.loads(value) if isinstance(value, str) else value


def _known_kinds(kinds: list[str]) -> list[str]:
    if not kinds or set(kinds) - set(KINDS):
        raise ValueError(f"choose among {', '.join(KINDS)}")
    return kinds


def _owned_keys(pairs: list[SecretStr]) -> list[SecretStr]:
    """The messages give a pair's position, since its text is a secret."""
    owners: dict[str, str] = {}
    for position, pair in enumerate(pairs, 1):
        owner, _, key = (part.strip() for part in pair.get_secret_value().partition(":"))
        if not owner or not re.fullmatch(r"[!-~]+", key):
            raise ValueError(f"item {position} is not `owner:key`, with a key of plain ASCII")
        if owners.setdefault(key, owner) != owner:
            raise ValueError(f"item {position} gives one key to a second owner")
    return pairs


Listed = BeforeValidator(_listed)
Lowered = BeforeValidator(lambda value: str(value).lower())
Names = Annotated[list[str], Listed]
Place = Annotated[Path, AfterValidator(Path.expanduser)]
AgentName = Annotated[str, Field(pattern=NAME_PATTERN)]
Prices = dict[str, Annotated[tuple[NonNegativeFloat, ...], Field(min_length=2, max_length=3)]]


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str | None = None
    planner_model: str | None = None
    executor_model: str | None = None
    judge_model: str | None = None
    synthesizer_model: str | None = None
    model_timeout: PositiveFloat = 120
    temperature: NonNegativeFloat | None = None
    max_reply_tokens: PositiveInt | None = None
    prices: Annotated[Prices, BeforeValidator(_table)] = {}
    step_kinds: Annotated[Names, AfterValidator(_known_kinds)] | None = None

    instructions: str = ""

    tools: Names = []
    builtin_tools: Annotated[
        list[Literal["calculate", "now", "python", "export", "chart"]], Listed
    ] = [
        "calculate",
        "now",
        "python",
    ]
    tool_timeout: PositiveFloat = 120
    files: Place | None = None
    files_encoding: Annotated[str, AfterValidator(known_encoding)] | None = None
    max_upload_mb: PositiveFloat = UPLOAD_MB
    output_folder: Place | None = None
    mcp: Place | None = None
    fetch: bool = False
    fetch_allow: Names = []
    searxng_url: str | None = Field(None, repr=False)
    brave_api_key: SecretStr | None = None

    specialists: Annotated[dict[str, Specialist], BeforeValidator(_table)] = {}
    agents: Annotated[dict[AgentName, NamedAgent], BeforeValidator(_table)] = {}
    rules: Annotated[list[Rule], BeforeValidator(_table)] = []
    untrusted_tools: Names = []
    checks: Names = []
    ceilings: Annotated[Limits, BeforeValidator(_table)] = Limits()
    early_start: bool = True
    allow_unapproved_writes: bool = True

    db: str | None = Field(None, repr=False)
    secret_key: SecretStr | None = None
    data_folder: Place = Field(default_factory=lambda: user_data_path("planfold", False))

    # The service that the command line works against, in the place of this process.
    url: str | None = None
    api_key: SecretStr | None = None

    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    api_keys: Annotated[list[SecretStr], Listed, AfterValidator(_owned_keys)] = []
    allow_no_keys: bool = False
    allowed_hosts: Names = []
    cors_origins: Names = []
    webhooks: Annotated[list[Webhook], BeforeValidator(_table), AfterValidator(distinct)] = []
    ping_seconds: PositiveFloat = 10
    concurrency: PositiveInt = 2048
    max_active_runs: PositiveInt = 1000
    drain_seconds: NonNegativeFloat = 20
    lease_seconds: float = Field(8, ge=1)
    retention_days: PositiveFloat | None = None
    metrics_port: int | None = Field(None, ge=1, le=65535)
    log_format: Literal["text", "json"] | None = None
    log_level: Annotated[Literal["debug", "info", "warning", "error"], Lowered] = "info"

    @property
    def owners(self) -> set[str]:
        return {pair.get_secret_value().partition(":")[0].strip() for pair in self.api_keys}

    @property
    def db_url(self) -> str:
        return self.db or f"sqlite:///{self.data_folder / 'planfold.db'}"


def load_settings(**options: Any) -> Settings:
    """The settings of the working directory. An option that is None is not given."""
    # Each value, with the words that say where it came from.
    found = {name: (value, f"`{name}` in {_TOML_FILE}") for name, value in _toml().items()}
    variables = environment()
    for name in Settings.model_fields:
        if value := variables.get(variable := f"PLANFOLD_{name.upper()}", "").strip():
            found[name] = value, variable
    found |= {n: (value, f"The option `{n}`") for n, value in options.items() if value is not None}
    try:
        return Settings.model_validate({name: value for name, (value, _) in found.items()})
    except ValidationError as error:
        problems = (_problem(detail, found[str(detail["loc"][0])][1]) for detail in error.errors())
        raise ConfigError("\n".join(problems)) from None


def environment() -> dict[str, str]:
    """The process's variables, over those of `.env`."""
    own = {k: v for k, v in os.environ.items() if not _SERVICE_LINK.match(f"{k}={v}")}
    if not _ENV_FILE.is_file():
        return own
    text = read_text(_ENV_FILE)
    for line in parse_stream(io.StringIO(text)):
        if line.error or (line.key and line.value is None):
            original = line.original.string
            number = line.original.line + original[: -len(original.lstrip())].count("\n")
            raise ConfigError(f"Line {number} of {_ENV_FILE} is not of the form NAME=value.")
    values = dotenv_values(stream=io.StringIO(text))
    return {**{name: value or "" for name, value in values.items()}, **own}


def _toml() -> dict[str, Any]:
    text = read_text(_TOML_FILE) if _TOML_FILE.exists() else ""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Text from a web page or a word processor looks right, and is not.
        is_pasted = not set(text).isdisjoint("\xa0\u2018\u2019\u201c\u201d")
        hint = " Retype its no-break spaces and curly quotes as plain ones." if is_pasted else ""
        raise ConfigError(f"{_TOML_FILE} is not valid TOML: {error}.{hint}") from None


def _problem(detail: Any, source: str) -> str:
    name, *inner = map(str, detail["loc"])
    if detail["type"] == "extra_forbidden":
        tables = [_TABLES[part] for part in (name, *inner[:-1]) if part in _TABLES]
        known = (tables[-1] if tables else Limits if inner else Settings).model_fields
        what = f"has no `{'.'.join(inner)}`" if inner else "is not a setting"
        return f"{source} {what}.{suggest(inner[-1] if inner else name, known)}"
    place = f" ({'.'.join(inner)})" if inner else ""
    message = detail["msg"].removeprefix("Value error, ")
    return f"{source}{place}: {message}{'' if message.endswith(('.', '?')) else '.'}"
