"""Opening a model on OpenAI, on Azure OpenAI or on any compatible server."""

import base64
import logging
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, quote_plus, unquote, urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI

from planfold.models.adaptive import AdaptiveModel
from planfold.models.chat_completions import ChatCompletions
from planfold.models.failures import ModelHost
from planfold.models.langchain_chat import secrets_of
from planfold.models.options import ModelOptions
from planfold.models.prices import Pricing
from planfold.models.responses import EitherApi, Responses, prefers_responses
from planfold.models.transport import Feature, Transport
from planfold_graphs.basics.redaction import redact
from planfold_graphs.errors import ConfigError

_OPENAI_URL = "https://api.openai.com/v1"
_AZURE_API_VERSION = "2024-10-21"
_AZURE_RESPONSES_SINCE = "2025-03-01"
# The SDK insists on a key, which most self-hosted servers ignore.
_NO_KEY = "not-needed"

_hidden_in_logs: set[str] = set()


def open_named(name: str, options: ModelOptions) -> AdaptiveModel:
    azure = bool(options.azure_endpoint)
    key_setting = "AZURE_OPENAI_API_KEY" if azure else "OPENAI_API_KEY"
    url_setting = "AZURE_OPENAI_ENDPOINT" if azure else "OPENAI_BASE_URL"
    address = _address(options.azure_endpoint or options.base_url or _OPENAI_URL, url_setting)
    key = (options.api_key or "").strip()
    if not key and azure:
        raise ConfigError(f"The model {name} needs a key. Set {key_setting}.")
    if not key and address.url == _OPENAI_URL:
        raise ConfigError(
            f"The model {name} needs a key. Set OPENAI_API_KEY, point OPENAI_BASE_URL at your "
            "own server, or use --model local."
        )
    if not (key.isascii() and key.isprintable()):
        raise ConfigError(f"{key_setting} holds a character that no key has. Copy it again.")
    common: dict[str, Any] = {
        "model": name,
        "api_key": key or _NO_KEY,
        "default_headers": address.headers or None,
        "default_query": address.query or None,
        # Stands in for the blocking client, which is never used and is slow to make.
        "client": object(),
    }
    chat: BaseChatOpenAI
    for_responses = None
    if azure:
        chat, for_responses = _on_azure(address, options.azure_api_version, common)
    else:
        chat = ChatOpenAI(base_url=address.url, **common)
    server = ModelHost(
        model=name,
        timeout_s=options.timeout_s,
        url=address.url,
        key_setting=key_setting,
        url_setting=url_setting,
        model_setting="--model",
        secrets=(key, *address.secrets),
    )
    if address.query:
        _hide_in_logs(address.secrets)
    transport = EitherApi(chat, for_responses or chat, server)
    return _open(chat, transport, server, options, is_azure=azure)


def _on_azure(
    address: "_Address", version: str | None, common: dict[str, Any]
) -> tuple[BaseChatOpenAI, BaseChatOpenAI | None]:
    """The model and, if its version has no Responses API, the one that has."""
    # Azure's portal shows a deployment's whole URL, with the version in its query.
    resource = re.sub(r"/openai(/v1|/deployments/[^/]+)?$", "", address.url)

    def on_v1() -> BaseChatOpenAI:
        """Azure's v1 API is OpenAI's own, and has no dated versions."""
        headers = {"api-key": common["api_key"], **address.headers}
        return ChatOpenAI(base_url=f"{resource}/openai/v1", **common | {"default_headers": headers})

    if address.url.endswith("/openai/v1"):
        return on_v1(), None
    address.url, in_url = resource, address.query.pop("api-version", None)
    version = version or in_url or _AZURE_API_VERSION
    chat = AzureChatOpenAI(azure_endpoint=resource, base_url=None, api_version=version, **common)
    return chat, on_v1() if version < _AZURE_RESPONSES_SINCE else None


def open_configured(chat: BaseChatModel, options: ModelOptions) -> AdaptiveModel | None:
    """A user's own ChatOpenAI or AzureChatOpenAI."""
    if not isinstance(chat, BaseChatOpenAI):
        return None
    address = _address(str(chat.root_async_client.base_url), "The chat model's base_url")
    own_limit = chat.request_timeout
    server = ModelHost(
        model=chat.model_name or getattr(chat, "deployment_name", None) or "",
        timeout_s=own_limit if isinstance(own_limit, int | float) else options.timeout_s,
        url=address.url,
        secrets=(*secrets_of(chat), *address.secrets),
    )
    transport = (Responses if prefers_responses(chat) else ChatCompletions)(chat, server)
    return _open(chat, transport, server, options, is_azure=isinstance(chat, AzureChatOpenAI))


def _open(
    chat: BaseChatOpenAI,
    transport: Transport,
    server: ModelHost,
    options: ModelOptions,
    *,
    is_azure: bool,
) -> AdaptiveModel:
    url, client = (None, "azure") if is_azure else (server.url, None)
    lacking: list[Feature] = ["max_tokens"] if is_azure or server.url == _OPENAI_URL else []
    if chat.disable_streaming is True:
        lacking.append("stream")
    return AdaptiveModel(
        server.model,
        transport,
        Pricing(server.model, options.prices.get(server.model), url, client),
        temperature=options.temperature if chat.temperature is None else chat.temperature,
        max_tokens=min(filter(None, [chat.max_tokens, options.max_reply_tokens]), default=None),
        lacking=lacking,
    )


@dataclass
class _Address:
    """A URL with its credentials and query taken out, so that it is fit to show."""

    url: str
    query: dict[str, str]
    headers: dict[str, str] = field(default_factory=dict)
    secrets: tuple[str, ...] = ()


def _address(url: str, setting: str) -> _Address:
    try:
        parts = urlsplit(url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or any(character.isspace() for character in url.strip()):
        raise ConfigError(f"{setting} must be a URL such as http://localhost:11434/v1.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    host = parts.netloc.rpartition("@")[2]
    address = _Address(f"{parts.scheme}://{host}{path}", dict(parse_qsl(parts.query)))
    hidden = [value for name, value in address.query.items() if name != "api-version"]
    if parts.username or parts.password:
        user, password = unquote(parts.username or ""), unquote(parts.password or "")
        token = base64.b64encode(f"{user}:{password}".encode()).decode()
        address.headers["Authorization"] = f"Basic {token}"
        hidden += [password or user, token]
    address.secrets = (*hidden, *map(quote_plus, hidden), *map(quote, hidden))
    return address


def _hide_in_logs(secrets: tuple[str, ...]) -> None:
    """The HTTP client and the SDK log each request's URL, with its query."""
    _hidden_in_logs.update(secrets)
    for name in ("httpx2", "openai._base_client"):
        logging.getLogger(name).addFilter(_without_secrets)


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(record.getMessage(), tuple(_hidden_in_logs)), None
    record.exc_info = None
    return True
