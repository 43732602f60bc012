"""Amounts in the cells of a table."""

from quotagate.api.pools.profile import ROOT_MAX
from quotagate.common.quantities import parse_quantity
from quotagate.engine.model.amounts import Amount, as_quantity, format_amount, reads_as_bytes

_UNITS = (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20))


def short_amount(resource: str, amount: Amount) -> str:
    """For people: a figure in bytes that is not round gets a ~ and a binary unit."""
    if amount >= parse_quantity(ROOT_MAX, resource):
        # The max that means none.
        return "-"
    if reads_as_bytes(resource, amount) and len(as_quantity("memory", amount)) > 6:
        for unit, size in _UNITS:
            if amount >= size:
                return f"~{amount / size:.1f}{unit}" if amount % size else f"{amount // size}{unit}"
    return format_amount(resource, amount)
