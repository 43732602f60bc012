"""Kubernetes quantities, exactly. They are held in billionths, where their precision ends."""

import re
from collections.abc import Mapping

from quotagate.common.errors import InputError, quoted
from quotagate.common.interning import shared, shared_text
from quotagate.engine.model.amounts import MEBIBYTE, Amount, Amounts, as_quantity, is_cpu, is_device
from quotagate.engine.model.fractions import from_thousandths

MAX_LENGTH = 64
MAX_EXPONENT = 100
MAX_VALUE = 2**63 - 1

Nanos = Mapping[str, int]

# One core, byte or device.
ONE = 10**9
_NUMBER = r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?"
_QUANTITY = re.compile(_NUMBER + r"(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))")
_NEAR_MISS = re.compile(r"\s*([+-]?[0-9]+(?:\.[0-9]+)?)\s*([A-Za-z]*)\s*")
_BINARY = ("", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei")
_DECIMAL = ("n", "u", "m", "", "k", "M", "G", "T", "P", "E")


def parse_nanos(value: object) -> int:
    """A quantity, written as text or a number, in billionths rounded away from zero."""
    sign, whole, fraction, binary, exponent, decimal = _match(value).groups("")
    if exponent and abs(int(exponent)) > MAX_EXPONENT:
        raise InputError(f"{quoted(value)} has an exponent beyond the limit of {MAX_EXPONENT}")
    power = (int(exponent) + 9 if exponent else 3 * _DECIMAL.index(decimal)) - len(fraction)
    digits = int(whole + fraction) << 10 * _BINARY.index(binary)
    nanos: int = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    if nanos > MAX_VALUE * ONE:
        raise InputError(f"{quoted(value)} is above the largest quantity, {MAX_VALUE}")
    return -nanos if sign == "-" else nanos


_parse_text = shared(parse_nanos)


def _match(value: object) -> re.Match[str]:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise InputError(f"{quoted(value)} is not a quantity, such as 500m, 2 or 4Gi")
    text = str(value)
    if len(text) > MAX_LENGTH:
        raise InputError(f"{quoted(text)} is longer than the limit of {MAX_LENGTH} characters")
    if match := _QUANTITY.fullmatch(text):
        return match
    raise InputError(f"{quoted(text)} is not a quantity{_advice(text)}")


def _advice(text: str) -> str:
    if "," in text:
        return ": write it with no commas, and with a point for decimals"
    if match := _NEAR_MISS.fullmatch(text):
        number, unit = match.groups()
        if unit in _BINARY or unit in _DECIMAL:
            return f": write {number}{unit}, with no spaces"
        if unit.lower() in ("b", "bytes", "cpu", "cpus", "core", "cores", "gpu", "gpus"):
            return f": write {number}, with no unit"
        letter, rest = unit[0].upper(), unit[1:].lower()
        if letter in "KMGTPE" and rest in ("i", "ib"):
            return f": write {number}{letter}i"
        if letter in "KMGTPE" and rest in ("", "b"):
            decimal = number + letter.replace("K", "k")
            return f": write {decimal} (powers of 1000) or {number}{letter}i (powers of 1024)"
    return ", such as 500m, 2 or 4Gi"


def to_whole(resource: str, nanos: int) -> int:
    """Rounds away from zero, to millicores for cpu and to whole units for the rest."""
    return _rounded(nanos, 10**6 if is_cpu(resource) else ONE)


def to_amount(resource: str, nanos: int) -> Amount:
    """The same, but a number of devices keeps its thousandths."""
    is_devices = is_device(resource) and not is_cpu(resource) and abs(nanos) < MEBIBYTE * ONE
    if nanos % ONE and is_devices:
        return from_thousandths(_rounded(nanos, 10**6))
    return to_whole(resource, nanos)


def _rounded(nanos: int, unit: int) -> int:
    units = -(-abs(nanos) // unit)
    return units if nanos >= 0 else -units


def to_whole_amounts(nanos: Nanos) -> dict[str, int]:
    """For a pod's requests and a node's allocatable, as the scheduler reads them."""
    return {resource: to_whole(resource, value) for resource, value in nanos.items()}


def to_amounts(nanos: Nanos) -> dict[str, Amount]:
    return {resource: to_amount(resource, value) for resource, value in nanos.items()}


def parse_quantity(value: object, resource: str) -> Amount:
    return to_amount(resource, parse_nanos(value))


def parse_resources(value: object) -> dict[str, int]:
    """A map of resource names to quantities, in billionths."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise InputError(f"{quoted(value)} is not a map of resources to quantities")
    nanos = {}
    for resource, quantity in value.items():
        parse = _parse_text if isinstance(quantity, str) else parse_nanos
        try:
            nanos[shared_text(resource)] = parse(quantity)
        except InputError as error:
            raise InputError(f"{resource}: {error}") from None
    return nanos


def parse_non_negative(value: object) -> dict[str, int]:
    nanos = parse_resources(value)
    for resource, amount in nanos.items():
        if amount < 0:
            raise InputError(f"{resource}: {format_nanos(resource, amount)} is below zero")
    return nanos


def format_nanos(resource: str, nanos: int) -> str:
    if not is_cpu(resource) and nanos % ONE:
        return _decimal(nanos)
    return as_quantity(resource, to_amount(resource, nanos))


def to_quantities(amounts: Amounts) -> dict[str, str]:
    return {resource: as_quantity(resource, amounts[resource]) for resource in sorted(amounts)}


def canonical(value: object) -> str:
    """The quantity as Kubernetes prints it: in its own family, with the largest whole unit."""
    nanos = parse_nanos(value)
    binary, exponent = _match(value).group(4, 5)
    if binary and nanos % ONE == 0 and abs(nanos) >= 1024 * ONE:
        return as_quantity("memory", nanos // ONE)
    return _decimal(nanos, as_exponent=bool(exponent))


def _decimal(nanos: int, as_exponent: bool = False) -> str:
    if not nanos:
        return "0"
    step = 0
    while nanos % 1000 == 0 and step < len(_DECIMAL) - 1:
        nanos //= 1000
        step += 1
    return f"{nanos}e{3 * step - 9}" if as_exponent and step != 3 else f"{nanos}{_DECIMAL[step]}"
