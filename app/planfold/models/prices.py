"""Who serves a model, and what a call costs."""

import re
from dataclasses import dataclass
from functools import cached_property

from planfold.models.options import Rates


@dataclass
class Pricing:
    """The operator's `rates`, else the list price of the provider that serves the model.

    A name alone is never looked up: the same name on one's own server costs something else.
    """

    model: str
    rates: Rates | None = None
    url: str | None = None
    # The provider that the client is made for, which serves the model unless a `url` is given.
    client: str | None = None

    @cached_property
    def provider(self) -> str | None:
        """Its id in the price list. None for a server of one's own."""
        # No provider serves plain HTTP, which spares a local server the price list's import.
        if not (self.url.startswith("https://") if self.url else self.client):
            return None
        from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

        listed = get_snapshot().providers
        if self.url:
            found = next((p for p in listed if re.match(p.api_pattern, self.url)), None)
        else:
            found = find_provider_by_id(listed, str(self.client))
        return found.id if found else None

    def cost(self, read: int, written: int, cached: int = 0, stored: int = 0) -> float | None:
        """Of the tokens `read`, some were `cached` already, and some were `stored` in a cache."""
        cached = min(cached, read)
        if self.rates:
            a_cached = self.rates[2] if len(self.rates) == 3 else self.rates[0]
            fresh = (read - cached) * self.rates[0]
            return (fresh + cached * a_cached + written * self.rates[1]) / 1e6
        if not self.provider:
            return None
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=read,
            output_tokens=written,
            cache_read_tokens=cached,
            cache_write_tokens=min(stored, read - cached),
        )
        try:
            return float(calc_price(usage, self.model, provider_id=self.provider).total_price)
        except LookupError:
            return None
