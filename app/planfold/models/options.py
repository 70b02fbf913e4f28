"""How to reach a model."""

from collections.abc import Mapping
from dataclasses import dataclass, field

# US dollars for a million tokens: of input, of output and, if it differs, of cached input.
Rates = tuple[float, ...]


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    # URLs can hold credentials, so they stay out of the repr as the key does.
    base_url: str | None = field(default=None, repr=False)
    # Azure's key where `azure_endpoint` is set.
    api_key: str | None = field(default=None, repr=False)
    # The longest silence: before a reply, or between two pieces of a streamed one.
    timeout_s: float = 120
    # None leaves it to the server.
    temperature: float | None = None
    max_reply_tokens: int | None = None
    azure_endpoint: str | None = field(default=None, repr=False)
    azure_api_version: str | None = None
    # By model name.
    prices: Mapping[str, Rates] = field(default_factory=dict)
