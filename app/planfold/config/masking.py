"""Telling the redactor of the secrets in the settings, the variables and the models."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from pydantic import SecretStr

from planfold.config.settings import Settings, environment
from planfold.webhook import SECRET_PREFIX
from planfold_graphs.basics.credentials import credentials_in
from planfold_graphs.basics.redaction import register

# The variables that planfold reads, or a library does on its behalf.
_PREFIXES = ("OPENAI_", "AZURE_OPENAI_", "OTEL_EXPORTER_", "LANGSMITH_", "LANGCHAIN_")


def register_secrets(settings: Settings, models: Iterable[Any]) -> None:
    variables = {n: value for n, value in environment().items() if n.startswith(_PREFIXES)}
    register(_secrets(variables))
    register(pair.get_secret_value().partition(":")[2] for pair in settings.api_keys)
    for webhook in settings.webhooks:
        secret = webhook.secret.get_secret_value()
        register(
            [secret, secret.removeprefix(SECRET_PREFIX), *credentials_in("", str(webhook.url))]
        )
    for holder in (settings, *models):
        register(_secrets(getattr(holder, "__dict__", {}), is_named=False))


def _secrets(values: Mapping[Any, Any], is_named: bool = True) -> Iterator[str]:
    """Of an object's texts only URLs are read, as a long model name can look like a key."""
    for name, value in values.items():
        if isinstance(value, SecretStr):
            yield value.get_secret_value()
        elif isinstance(value, str) and (is_named or "://" in value):
            yield from credentials_in(str(name), value)
        elif isinstance(value, Mapping) and name in ("default_headers", "default_query"):
            yield from _secrets(value)
