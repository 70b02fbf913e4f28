"""What a call costs."""

from collections.abc import Callable

from planfold.models.options import ModelOptions

Pricing = Callable[[int, int], float | None]


def pricing(
    name: str, options: ModelOptions, *, url: str | None = None, provider: str | None = None
) -> Pricing:
    """The operator's price, else the list price of the provider that serves the model.

    A name alone is never looked up: the same name on one's own server costs something else.
    """

    def cost(input_tokens: int, output_tokens: int) -> float | None:
        if rates := options.prices.get(name):
            return (input_tokens * rates[0] + output_tokens * rates[1]) / 1e6
        # No provider serves plain HTTP, which spares a local server the price list's import.
        if not provider and not (url and url.startswith("https://")):
            return None
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
        try:
            if provider:
                return float(calc_price(usage, name, provider_id=provider).total_price)
            return float(calc_price(usage, name, provider_api_url=url).total_price)
        except LookupError:
            return None

    return cost
