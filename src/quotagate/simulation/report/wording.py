"""A study's figures as people read them."""

from collections.abc import Sequence

from quotagate.common.durations import format_duration
from quotagate.common.units import in_units
from quotagate.engine.model.amounts import Amount, is_bytes

_GIBIBYTE = 2**30


def span_text(seconds: float) -> str:
    return format_duration(seconds, rounded=True)


def titled(resource: str) -> str:
    return f"{resource} (Gi)" if is_bytes(resource) else resource


def hours_text(resource: str, hours: float) -> str:
    figure = hours / _GIBIBYTE if is_bytes(resource) else hours
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}" if figure >= 0.01 else "0"


def amount_text(resource: str, amount: Amount) -> str:
    """Rounded up, so that what fits the amount fits the figure too."""
    size = _GIBIBYTE if is_bytes(resource) else round(1 / in_units(resource, 1))
    step = 100 if amount >= 1000 * size else 1
    whole, hundredths = divmod(int(-(-amount * 100 // (size * step))) * step, 100)
    return f"{whole:,}.{hundredths:02}".rstrip("0").rstrip(".")


def main_resource(resources: Sequence[str]) -> str:
    """The one that people ask about first: a device, if the trace has any."""
    return min(resources, key=lambda name: ("gpu" not in name, "/" not in name, name != "cpu"))
