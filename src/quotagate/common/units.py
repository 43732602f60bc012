"""Amounts in the units that people think in."""

from quotagate.engine.model.amounts import MEBIBYTE, is_bytes, is_cpu


def whole_unit(resource: str) -> int:
    """The least that anybody would buy or grant: a core, a mebibyte or a device."""
    if is_cpu(resource):
        return 1000
    return MEBIBYTE if is_bytes(resource) else 1


def round_up(resource: str, amount: float) -> int:
    unit = whole_unit(resource)
    return int(-(-amount // unit)) * unit
