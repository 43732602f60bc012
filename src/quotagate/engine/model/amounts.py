"""Amounts are exact integers: millicores for cpu, base units for every other resource."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import TypeVar

Amounts = Mapping[str, int]
_Key = TypeVar("_Key")

NOTHING: Amounts = MappingProxyType({})

FLAVOR_PREFIX = "flavor.quotagate.io/"
CPU_FLAVOR_SUFFIX = "-cpu"

_COMMON = ("cpu", "memory", "ephemeral-storage", "pods")
MEBIBYTE = 2**20
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = ("", "k", "M", "G", "T", "P", "E")


def is_cpu(resource: str) -> bool:
    """Whether it is counted in millicores: cpu, and the key of a flavor of cpu."""
    return resource == "cpu" or (
        resource.endswith(CPU_FLAVOR_SUFFIX) and resource.startswith(FLAVOR_PREFIX)
    )


def add_to(totals: dict[str, int], amounts: Amounts, times: int = 1) -> None:
    for resource, amount in amounts.items():
        totals[resource] = totals.get(resource, 0) + amount * times


def count_in(counts: dict[_Key, int], key: _Key, change: int) -> None:
    """Add to a count, and drop it at zero."""
    counts[key] = count = counts.get(key, 0) + change
    if not count:
        del counts[key]


def total(many: Iterable[Amounts]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for amounts in many:
        add_to(totals, amounts)
    return totals


def larger(first: Amounts, second: Amounts) -> dict[str, int]:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in (*first, *second)}


def weight(amounts: Amounts, scale: Amounts) -> int:
    """One figure for several resources: thousandths of `scale`, summed."""
    parts = 0
    for name, amount in scale.items():
        parts += amount and 1000 * amounts.get(name, 0) // amount
    return parts


def is_device(resource: str) -> bool:
    """Whether it is an extended resource, such as a GPU. Those are the scarce ones."""
    return resource not in _COMMON and not resource.startswith(("hugepages-", "kubernetes.io/"))


def called(name: str, resources: Collection[str]) -> set[str]:
    """Those that a user means by a name: `gpu` will do for nvidia.com/gpu."""
    return {name} if name in resources else {r for r in resources if r.endswith(f"/{name}")}


def as_quantity(resource: str, amount: int) -> str:
    """Exactly, as Kubernetes would write it: memory in binary units, the rest in decimal."""
    if is_cpu(resource):
        if amount % 1000:
            return f"{amount}m"
        amount //= 1000
    binary = resource == "memory" and abs(amount) >= 1024
    base, suffixes = (1024, _BINARY) if binary else (1000, _DECIMAL)
    power = 0
    while amount and amount % base == 0 and power < len(suffixes) - 1:
        amount //= base
        power += 1
    return f"{amount}{suffixes[power]}"


def is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def reads_as_bytes(resource: str, amount: int) -> bool:
    """A flavor's key does not name its resource, but nobody has a million devices of one."""
    is_flavor = resource.startswith(FLAVOR_PREFIX) and not is_cpu(resource)
    return is_bytes(resource) or (is_flavor and amount >= MEBIBYTE)


def format_amount(resource: str, amount: int) -> str:
    """For people: a thousand GPUs are 1000, and memory is rounded rather than given in bytes."""
    in_bytes = reads_as_bytes(resource, amount)
    text = as_quantity("memory" if in_bytes else resource, amount)
    if in_bytes and len(text) > len("123456Mi"):
        power = min((abs(amount).bit_length() - 1) // 10, len(_BINARY) - 1)
        return f"{amount / 1024**power:.4g}{_BINARY[power]}"
    return text[:-1] + "000" if text.endswith("k") else text


def format_amounts(amounts: Amounts) -> str:
    return ", ".join(f"{name}={format_amount(name, amounts[name])}" for name in sorted(amounts))
