"""One `[[webhooks]]` table of the settings."""

import re
from functools import cached_property

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, field_validator

from planfold_graphs.basics.schemas import suggest
from planfold_graphs.basics.values import digest
from planfold_graphs.contract.events import EVENT_TYPES

SECRET_PREFIX = "whsec_"
_BASE64 = re.compile(r"([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}(==)?|[A-Za-z0-9+/]{3}=?)?")


class Webhook(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # Its path or its query is often a secret too.
    url: HttpUrl = Field(repr=False)
    secret: SecretStr
    events: list[str] = Field(["input.required", "run.finished"], min_length=1)
    # With none, it hears of every owner's runs.
    owner: str | None = Field(None, min_length=1)

    @cached_property
    def key(self) -> str:
        """What its deliveries are stored under. They outlast a change of its secret."""
        return digest([str(self.url), self.owner])

    @field_validator("secret")
    @classmethod
    def _is_base64(cls, secret: SecretStr) -> SecretStr:
        """Python's verifier would drop other characters, and those of other languages refuse."""
        if not _BASE64.fullmatch(secret.get_secret_value().removeprefix(SECRET_PREFIX)):
            raise ValueError(f"give {SECRET_PREFIX} and then what `openssl rand -base64 32` prints")
        return secret

    @field_validator("events")
    @classmethod
    def _are_known(cls, events: list[str]) -> list[str]:
        for name in events:
            if name not in EVENT_TYPES:
                raise ValueError(f"there is no event {name}.{suggest(name, EVENT_TYPES)}")
        return events


def distinct(webhooks: list[Webhook]) -> list[Webhook]:
    first: dict[str, int] = {}
    for position, webhook in enumerate(webhooks, 1):
        if (earlier := first.setdefault(webhook.key, position)) != position:
            message = f"items {earlier} and {position} have the same `url` and `owner`"
            raise ValueError(f"{message}. List their `events` in one")
    return webhooks
