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


def in_units(resource: str, amount: float) -> float:
    """Cores, bytes or devices."""
    return amount / 1000 if is_cpu(resource) else amount


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"
