"""ResourceSlices, and which of their devices an expression selects, as a bitmask."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from quotagate.api.devices.expressions import BUDGET, Expression, quantity, version
from quotagate.api.devices.shares import (
    CapacityField,
    DeviceKind,
    Quantities,
    read_capacities,
    read_quantities,
    share_of_counters,
)
from quotagate.api.gpus import mig
from quotagate.api.objects import Fields, Metadata
from quotagate.api.pods.placement import NodeSelector
from quotagate.common.errors import InputError, within
from quotagate.common.interning import shared, shared_text
from quotagate.engine.model.selectors import NODE_NAME, Placement, Requirement, Selector, Taint

# One device's values under one name: (attributes or capacity, domain, value).
_Cell = tuple[tuple[str, str, object], ...]
_EVERY_NODE = ((Requirement(NODE_NAME, "Exists"),),)
NVIDIA = "gpu.nvidia.com"
_MULTIPLE = "allowMultipleAllocations"


class _Attribute(Fields):
    number: int | None = msgspec.field(default=None, name="int")
    truth: bool | None = msgspec.field(default=None, name="bool")
    string: str | None = None
    version: str | None = None

    def value(self) -> object:
        if self.version is not None:
            return version(self.version)
        return next((v for v in (self.number, self.truth, self.string) if v is not None), None)


class _Counter(Fields):
    value: Any = 0


class _Counters(Fields):
    """A set of them, or what a device consumes of one."""

    name: str = ""
    counter_set: str = ""
    counters: dict[str, _Counter] = msgspec.field(default_factory=dict)

    def read(self) -> Quantities:
        return read_quantities({name: each.value for name, each in self.counters.items()})


class _Taint(Fields):
    key: str = ""
    value: str = ""
    effect: str = ""


class _Located(Fields):
    node_name: str | None = None
    node_selector: NodeSelector | None = None


class _Device(_Located):
    name: str = ""
    attributes: dict[str, _Attribute] = msgspec.field(default_factory=dict)
    capacity: dict[str, CapacityField] = msgspec.field(default_factory=dict)
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[_Counters, ...] = ()
    taints: tuple[_Taint, ...] = ()


class _Pool(Fields):
    name: str = ""
    generation: int = 0


class _Spec(_Located):
    driver: str = ""
    pool: _Pool = msgspec.field(default_factory=_Pool)
    per_device_node_selection: bool = False
    devices: tuple[_Device, ...] | None = None
    shared_counters: tuple[_Counters, ...] = ()


class SliceObject(Fields):
    metadata: Metadata = msgspec.field(default_factory=Metadata)
    spec: _Spec = msgspec.field(default_factory=_Spec)


class Slice(NamedTuple):
    """The devices of a ResourceSlice that the same nodes can use."""

    driver: str
    pool: str
    generation: int
    # None for devices on the network, which the nodes that match `reach` can use.
    node: str | None
    reach: tuple[Selector, ...]
    names: tuple[str, ...]
    # By attribute, each device's values. Most slices of a cluster share most columns.
    columns: Mapping[str, tuple[_Cell, ...]]
    shareable: int
    # For each device: what it costs, the card that it is on, and the taints that keep claims off.
    kinds: tuple[DeviceKind, ...]
    cards: tuple[str, ...]
    taints: tuple[tuple[Taint, ...], ...]
    # What each consumes of its card's counters, and the cards' own. Those may be in another slice.
    consumes: tuple[Quantities, ...]
    counters: Mapping[str, Quantities]

    def each(self, mask: int) -> Iterator[int]:
        return (index for index in range(len(self.names)) if mask >> index & 1)

    def untolerated(self, tolerations: Placement) -> int:
        """As a bitmask."""
        tainted = enumerate(self.taints) if any(self.taints) else ()
        return sum((not tolerations.tolerates(taints)) << index for index, taints in tainted)


def with_shares(parts: Sequence[Slice]) -> Sequence[Slice]:
    """The slices of one pool, with each partition's share of its card."""
    counters = {card: each for part in parts for card, each in part.counters.items()}
    if not counters:
        return parts

    def kinds(part: Slice) -> Iterator[DeviceKind]:
        for kind, card, consumed in zip(part.kinds, part.cards, part.consumes, strict=True):
            is_counted = consumed and card in counters
            yield (
                kind._replace(share=share_of_counters(consumed, counters[card]))
                if is_counted
                else kind
            )

    return [part._replace(kinds=_one_copy(tuple(kinds(part)), "kinds")) for part in parts]


def read_slice(stored: SliceObject) -> tuple[Slice, ...]:
    spec = stored.spec
    groups: dict[tuple[str | None, tuple[Selector, ...]], list[_Device]] = defaultdict(list)
    for device in spec.devices or ():
        where = device if spec.per_device_node_selection else spec
        reach = where.node_selector.terms() if where.node_selector else _EVERY_NODE
        groups[where.node_name or None, reach].append(device)
    # A slice with no devices still outdates the earlier generations of its pool.
    return tuple(
        _slice(spec, *where, devices)
        for where, devices in (groups or {(spec.node_name, ()): []}).items()
    )


def _slice(
    spec: _Spec, node: str | None, reach: tuple[Selector, ...], devices: list[_Device]
) -> Slice:
    columns: dict[str, list[_Cell]] = defaultdict(lambda: [()] * len(devices))
    shareable, kinds, consumes = 0, [], []
    for index, device in enumerate(devices):
        with within(f"spec.devices[{index}]"):
            values = [("attributes", k, each.value()) for k, each in device.attributes.items()]
            values += [("capacity", k, quantity(each.value)) for k, each in device.capacity.items()]
            kinds.append(_kind(spec.driver, device))
            consumes.append(device.consumes_counters[0].read() if device.consumes_counters else ())
        for section, key, value in values:
            domain, _, name = key.rpartition("/")
            columns[name][index] += ((section, shared_text(domain or spec.driver), value),)
        shareable |= device.allow_multiple_allocations << index
    with within("spec.sharedCounters"):
        counters = {f"{spec.pool.name}/{each.name}": each.read() for each in spec.shared_counters}
    return Slice(
        shared_text(spec.driver),
        spec.pool.name,
        spec.pool.generation,
        node,
        reach,
        _one_copy(tuple(device.name for device in devices)),
        {shared_text(name): _one_copy(tuple(cells), name) for name, cells in columns.items()},
        shareable,
        _one_copy(tuple(kinds), "kinds"),
        tuple(_card(spec.pool.name, device) for device in devices),
        _one_copy(tuple(map(_taints, devices)), "taints"),
        _one_copy(tuple(consumes), "consumes"),
        counters,
    )


def _text(device: _Device, attribute: str) -> str:
    found = device.attributes.get(attribute) or device.attributes.get(f"{NVIDIA}/{attribute}")
    return (found and found.string) or ""


def _kind(driver: str, device: _Device) -> DeviceKind:
    is_nvidia_gpu = driver == NVIDIA
    profile = _text(device, "profile") if is_nvidia_gpu else ""
    share = mig.share_of(profile, mig.card_size(_text(device, "productName"))) if profile else 1
    capacities = read_capacities(device.capacity) if device.allow_multiple_allocations else ()
    return DeviceKind(is_nvidia_gpu, share or 1, bool(device.consumes_counters), capacities)


def _card(pool: str, device: _Device) -> str:
    """NVIDIA's driver lists a card once more for passing it to a virtual machine."""
    if device.consumes_counters:
        return f"{pool}/{device.consumes_counters[0].counter_set}"
    return _text(device, "uuid") or f"{pool}/{device.name}"


def _taints(device: _Device) -> tuple[Taint, ...]:
    barring = (each for each in device.taints if each.effect in ("NoSchedule", "NoExecute"))
    return tuple(Taint(each.key, each.value, each.effect) for each in barring)


@shared
def _one_copy(values: tuple[Any, ...], _attribute: str = "") -> tuple[Any, ...]:
    """Kept by attribute, since one's false equals another's 0 in Python, and not in CEL."""
    return values


class Sieve:
    """Evaluates an expression once for each kind of device that it can tell apart."""

    def __init__(self, expression: Expression) -> None:
        self._expression = expression
        self._spent = 0
        self._slices: dict[object, int] = {}
        self._devices: dict[object, bool] = {}

    def mask(self, part: Slice) -> int:
        """Raises InputError once the expression has used up its budget."""
        wanted = self._expression.names
        names = tuple(name for name in part.columns if wanted is None or name in wanted)
        columns = tuple(self._as_told_apart(name, part.columns[name]) for name in names)
        key = (part.driver, len(part.names), part.shareable, names, columns)
        if (mask := self._slices.get(key)) is None:
            mask = self._slices[key] = sum(
                self._matches(
                    part.driver,
                    bool(part.shareable >> index & 1),
                    tuple((name, cells[index]) for name, cells in zip(names, columns, strict=True)),
                )
                << index
                for index in range(len(part.names))
            )
        return mask

    def _as_told_apart(self, name: str, cells: tuple[_Cell, ...]) -> tuple[_Cell, ...]:
        """A selector for one UUID sees all the others alike."""
        if (named := self._expression.compared_with.get(name)) is None:
            return cells
        other = max(named, key=len) + "?"
        return tuple(
            tuple((s, d, other if type(v) is str and v not in named else v) for s, d, v in cell)
            for cell in cells
        )

    def _matches(self, driver: str, shareable: bool, cells: tuple[tuple[str, _Cell], ...]) -> bool:
        key = (driver, shareable, cells)
        if key not in self._devices:
            self._spent += self._expression.cost
            if self._spent > BUDGET:
                raise InputError("it tells too many kinds of device apart")
            device: dict[str, Any] = {"attributes": {}, "capacity": {}}
            for name, cell in cells:
                for section, domain, value in cell:
                    device[section].setdefault(domain, {})[name] = value
            device |= {"driver": driver, _MULTIPLE: shareable}
            self._devices[key] = self._expression.matches(device)
        return self._devices[key]
