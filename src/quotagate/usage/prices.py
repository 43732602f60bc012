"""A price list, for chargeback."""

import math
from typing import NamedTuple

from quotagate.api.quotas.quota import is_pod_resource
from quotagate.common.errors import InputError, did_you_mean, quoted, within
from quotagate.common.units import in_units
from quotagate.files.documents import Warn, read_documents
from quotagate.policies.budgets import is_in_bytes
from quotagate.usage.daily import Split

_FIELDS = ("currency", "charge", "prices")
_CHARGES = ("released", "on-node")


class Price(NamedTuple):
    """For an hour of a core, a GiB or a device."""

    guaranteed: float
    borrowed: float

    def of(self, resource: str, split: Split) -> float:
        unit = 3600 * (2**30 if is_in_bytes(resource) else 1)
        return sum(p * in_units(resource, n) / unit for p, n in zip(self, split, strict=True))


class Prices(NamedTuple):
    # By resource, or by a flavor's key.
    by_name: dict[str, Price]
    currency: str = ""
    on_node_only: bool = False


def read_prices(path: str, warn: Warn) -> Prices:
    with within(path):
        match read_documents(path, warn):
            case [dict() as document]:
                return _prices(document)
        raise InputError("a price list is one map, such as `prices: {nvidia.com/gpu: 2.5}`")


def _prices(document: dict[str, object]) -> Prices:
    for key in sorted(document.keys() - _FIELDS):
        hint = did_you_mean(key, _FIELDS) or "; put resources under `prices:`"
        raise InputError(f"{quoted(key)} is not a field{hint}")
    listed, charge = document.get("prices"), document.get("charge", "released")
    if not isinstance(listed, dict) or not listed:
        raise InputError("prices: it must be a map, such as {nvidia.com/gpu: 2.5}")
    if charge not in _CHARGES:
        raise InputError(f"charge: {quoted(charge)} is neither released nor on-node")
    by_name = {}
    for name, value in listed.items():
        with within(f"prices: {name}"):
            if not is_pod_resource(name):
                raise InputError("it is not a resource, such as cpu or flavor.quotagate.io/h100")
            by_name[name] = _price(value)
    return Prices(by_name, str(document.get("currency", "")), charge == "on-node")


def _price(value: object) -> Price:
    if not isinstance(value, dict):
        return Price(_number(value), _number(value))
    if value.keys() != set(Price._fields):
        raise InputError("give one number, or both `guaranteed` and `borrowed` and nothing else")
    return Price(_number(value["guaranteed"]), _number(value["borrowed"]))


def _number(value: object) -> float:
    try:
        number = float(str(value))
    except ValueError:
        number = math.nan
    if not 0 <= number <= 1e15:
        raise InputError(f"{quoted(value)} is not a price: write it like 2.50, with no currency")
    return number
