"""ResourceSlices, and which of their devices an expression selects, as a bitmask."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

from quotagate.api.devices.expressions import BUDGET, Expression, quantity, version
from quotagate.api.objects import Fields, Metadata
from quotagate.api.pods.placement import NodeSelector
from quotagate.common.errors import InputError, within
from quotagate.common.interning import shared, shared_text
from quotagate.engine.model.selectors import NODE_NAME, Requirement, Selector

# One device's values under one name: (attributes or capacity, domain, value).
_Cell = tuple[tuple[str, str, object], ...]
_EVERY_NODE = ((Requirement(NODE_NAME, "Exists"),),)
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


class _Capacity(Fields):
    value: Any = 0


class _Taint(Fields):
    effect: str = ""


class _Located(Fields):
    node_name: str | None = None
    node_selector: NodeSelector | None = None


class _Device(_Located):
    name: str = ""
    attributes: dict[str, _Attribute] = msgspec.field(default_factory=dict)
    capacity: dict[str, _Capacity] = msgspec.field(default_factory=dict)
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[Fields, ...] = ()
    taints: tuple[_Taint, ...] = ()


class _Pool(Fields):
    name: str = ""
    generation: int = 0


class _Spec(_Located):
    driver: str = ""
    pool: _Pool = msgspec.field(default_factory=_Pool)
    per_device_node_selection: bool = False
    devices: tuple[_Device, ...] | None = None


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
    # Why counting devices does not tell whether some of these are free.
    caveats: tuple[tuple[str, int], ...]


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
    shareable = partitioned = tainted = 0
    for index, device in enumerate(devices):
        with within(f"spec.devices[{index}]"):
            values = [("attributes", k, each.value()) for k, each in device.attributes.items()]
            values += [("capacity", k, quantity(each.value)) for k, each in device.capacity.items()]
        for section, key, value in values:
            domain, _, name = key.rpartition("/")
            columns[name][index] += ((section, shared_text(domain or spec.driver), value),)
        shareable |= device.allow_multiple_allocations << index
        partitioned |= bool(device.consumes_counters) << index
        tainted |= any(t.effect in ("NoSchedule", "NoExecute") for t in device.taints) << index
    caveats = {
        "shared devices": shareable,
        "partitioned devices": partitioned,
        "device taints": tainted,
        "network devices": 0 if node else -1,
    }
    return Slice(
        shared_text(spec.driver),
        spec.pool.name,
        spec.pool.generation,
        node,
        reach,
        _one_copy(tuple(device.name for device in devices)),
        {shared_text(name): _one_copy(tuple(cells), name) for name, cells in columns.items()},
        shareable,
        tuple((name, mask) for name, mask in caveats.items() if mask),
    )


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
        columns = tuple(part.columns[name] for name in names)
        key = (part.driver, len(part.names), part.shareable, names, columns)
        if (mask := self._slices.get(key)) is None:
            mask = self._slices[key] = sum(
                self._matches(
                    part.driver,
                    bool(part.shareable >> index & 1),
                    tuple((name, part.columns[name][index]) for name in names),
                )
                << index
                for index in range(len(part.names))
            )
        return mask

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
