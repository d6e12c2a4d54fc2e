"""What a call costs: by the spec's own price, or else by the list that ships inside genai-prices."""

from decimal import Decimal

from genai_prices import Usage, calc_price

from agents.providers.spec import Spec


def cost_of(spec: Spec, input_tokens: int, output_tokens: int) -> Decimal | None:
    if spec.price:
        return (spec.price[0] * input_tokens + spec.price[1] * output_tokens) / 1_000_000
    usage = Usage(input_tokens=input_tokens, output_tokens=output_tokens)
    try:
        if spec.provider == "compatible":
            # By address, since one name has a different price on each server.
            return calc_price(usage, spec.model, provider_api_url=spec.url).total_price
        return calc_price(usage, spec.model, provider_id=spec.provider).total_price
    except LookupError:
        return None
