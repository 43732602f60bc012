"""Amounts in the units that people think in."""

from quotagate.engine.model.amounts import FLAVOR_PREFIX, is_cpu

_MEBIBYTE = 2**20


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def reads_as_bytes(resource: str, amount: int) -> bool:
    """A flavor's key does not name its resource, but nobody has a million devices of one."""
    is_flavor = resource.startswith(FLAVOR_PREFIX) and not is_cpu(resource)
    return is_bytes(resource) or (is_flavor and amount >= _MEBIBYTE)


def whole_unit(resource: str) -> int:
    """The least that anybody would buy or grant: a core, a mebibyte or a device."""
    if is_cpu(resource):
        return 1000
    return _MEBIBYTE if is_bytes(resource) else 1


def round_up(resource: str, amount: float) -> int:
    unit = whole_unit(resource)
    return int(-(-amount // unit)) * unit
