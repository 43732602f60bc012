"""How much of a card a device is, and how much of a device a claim takes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from quotagate.api.objects import Fields
from quotagate.common.quantities import ONE, parse_nanos
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.fractions import part_of, thousandths

# By name, in billionths.
Quantities = tuple[tuple[str, int], ...]


class _Range(Fields):
    min: Any = 0
    step: Any = None


class _RequestPolicy(Fields):
    default: Any = None
    valid_values: tuple[Any, ...] = ()
    valid_range: _Range = msgspec.field(default_factory=_Range)


class CapacityField(Fields):
    value: Any = 0
    request_policy: _RequestPolicy = msgspec.field(default_factory=_RequestPolicy)


class Capacity(NamedTuple):
    """One of a device that many claims can consume. Amounts are in billionths."""

    name: str
    whole: int
    # What a claim takes that does not ask.
    default: int
    valid: tuple[int, ...]
    least: int
    step: int

    def taken_for(self, asked: int | None) -> int:
        """As the scheduler rounds a request up."""
        if asked is None:
            return self.default
        if self.valid:
            return next((value for value in self.valid if value >= asked), asked)
        above = max(asked - self.least, 0)
        return self.least + (-(-above // self.step) * self.step if self.step else above)


class DeviceKind(NamedTuple):
    """All that a device's price depends on."""

    is_nvidia_gpu: bool = False
    share: Amount = 1
    # It is cut from its card when it is allocated. A MIG slice that exists already is not.
    is_partition: bool = False
    # Only if it allows several claims.
    capacities: tuple[Capacity, ...] = ()

    @property
    def is_a_slice(self) -> bool:
        return self.share < 1 and not self.is_partition

    def part_taken(self, asked: Quantities) -> Amount:
        """Of the device, by a claim that asks for, or has been given, these capacities."""
        amounts = dict(asked)
        parts = (part_of(c.taken_for(amounts.get(c.name)), c.whole) for c in self.capacities)
        return max(parts, default=1)

    def share_for(self, asked: Quantities) -> Amount:
        """Of its card."""
        return part_of(thousandths(self.share) * thousandths(self.part_taken(asked)), 10**6)


def read_quantities(written: Mapping[str, Any]) -> Quantities:
    """A name may have its driver's domain before it, or not."""
    return tuple(sorted((k.rpartition("/")[2], parse_nanos(v)) for k, v in written.items()))


def read_capacities(written: Mapping[str, CapacityField]) -> tuple[Capacity, ...]:
    found = []
    for key, each in written.items():
        policy, whole = each.request_policy, parse_nanos(each.value)
        default = whole if policy.default is None else parse_nanos(policy.default)
        valid = tuple(sorted(map(parse_nanos, policy.valid_values)))
        least, step = parse_nanos(policy.valid_range.min), parse_nanos(policy.valid_range.step or 0)
        if whole > 0:
            found.append(Capacity(key.rpartition("/")[2], whole, default, valid, least, step))
    return tuple(found)


def share_of_counters(consumed: Quantities, of_the_card: Quantities) -> Amount:
    """A counter of one marks a place on the card, so those count together."""
    taken = dict(consumed)
    amounts = [part_of(taken[n], whole) for n, whole in of_the_card if whole > ONE and n in taken]
    places = [name for name, whole in of_the_card if whole == ONE]
    if used := sum(name in taken for name in places):
        amounts.append(part_of(used, len(places)))
    return max(amounts, default=1)
