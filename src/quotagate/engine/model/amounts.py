"""Amounts are exact: millicores for cpu, and base units for the rest, of which a GPU has parts."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import TypeVar

from quotagate.engine.model.fractions import Amount as Amount
from quotagate.engine.model.fractions import thousandths

Amounts = Mapping[str, Amount]
_Key = TypeVar("_Key")
_Number = TypeVar("_Number", int, float)

NOTHING: Mapping[str, int] = MappingProxyType({})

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


def add_to(totals: dict[str, _Number], amounts: Mapping[str, _Number], times: int = 1) -> None:
    for resource, amount in amounts.items():
        totals[resource] = totals.get(resource, 0) + amount * times


def count_in(counts: dict[_Key, _Number], key: _Key, change: _Number) -> None:
    """Add to a count, and drop it at zero."""
    counts[key] = count = counts.get(key, 0) + change
    if not count:
        del counts[key]


def total(many: Iterable[Mapping[str, _Number]]) -> dict[str, _Number]:
    totals: dict[str, _Number] = {}
    for amounts in many:
        add_to(totals, amounts)
    return totals


def larger(first: Mapping[str, _Number], second: Mapping[str, _Number]) -> dict[str, _Number]:
    return {name: max(first.get(name, 0), second.get(name, 0)) for name in (*first, *second)}


def weight(amounts: Amounts, scale: Amounts) -> int:
    """One figure for several resources: thousandths of `scale`, summed."""
    parts: Amount = 0
    for name, amount in scale.items():
        parts += amount and 1000 * amounts.get(name, 0) // amount
    return int(parts)


def is_device(resource: str) -> bool:
    """Whether it is an extended resource, such as a GPU. Those are the scarce ones."""
    return resource not in _COMMON and not resource.startswith(("hugepages-", "kubernetes.io/"))


def called(name: str, resources: Collection[str]) -> set[str]:
    """Those that a user means by a name: `gpu` will do for nvidia.com/gpu."""
    return {name} if name in resources else {r for r in resources if r.endswith(f"/{name}")}


def as_quantity(resource: str, amount: Amount) -> str:
    """Exactly, as Kubernetes would write it: memory in binary units, the rest in decimal."""
    if isinstance(amount, float):
        return f"{thousandths(amount)}m"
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


def reads_as_bytes(resource: str, amount: Amount) -> bool:
    """A flavor's key does not name its resource, but nobody has a million devices of one."""
    is_flavor = resource.startswith(FLAVOR_PREFIX) and not is_cpu(resource)
    return is_bytes(resource) or (is_flavor and amount >= MEBIBYTE)


def format_amount(resource: str, amount: Amount) -> str:
    """For people: a thousand GPUs are 1000, and memory is rounded rather than given in bytes."""
    if isinstance(amount, float):
        return str(amount)
    in_bytes = reads_as_bytes(resource, amount)
    text = as_quantity("memory" if in_bytes else resource, amount)
    if in_bytes and len(text) > len("123456Mi"):
        power = min((abs(amount).bit_length() - 1) // 10, len(_BINARY) - 1)
        return f"{amount / 1024**power:.4g}{_BINARY[power]}"
    return text[:-1] + "000" if text.endswith("k") else text


def format_amounts(amounts: Amounts) -> str:
    return ", ".join(f"{name}={format_amount(name, amounts[name])}" for name in sorted(amounts))
