"""For `--pack`: the nodes that are in use, by how much they have free."""

from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amount, Amounts, count_in, is_device
from quotagate.engine.model.objects import RESERVED_QUOTAS, QuotaSpec
from quotagate.engine.model.policy import AUTO
from quotagate.engine.model.selectors import Placement


class PackedResources:
    """Those that the setting lists and, with `auto`, every device that a quota names."""

    def __init__(self, setting: tuple[str, ...]) -> None:
        self._setting = setting
        self._named: dict[str, int] = {}

    def count(self, spec: QuotaSpec | None, sign: int) -> None:
        if spec and AUTO in self._setting and spec.name not in RESERVED_QUOTAS:
            for resource in spec.max:
                if is_device(resource) and not resource.startswith(FLAVOR_PREFIX):
                    count_in(self._named, resource, sign)

    @property
    def names(self) -> tuple[str, ...]:
        listed = [resource for resource in self._setting if resource != AUTO]
        return tuple(dict.fromkeys([*listed, *sorted(self._named)]))


class Fullness:
    """Nodes are bits here, as in `nodes.NodeSet`."""

    def __init__(self, packed: tuple[str, ...]) -> None:
        self.packed = packed
        # Those on which some of a packed resource is taken.
        self.in_use = 0
        self._by_free: dict[tuple[Amount, ...], int] = {}
        self._filed: dict[str, tuple[tuple[Amount, ...], int]] = {}

    def file(self, name: str, bit: int, free: Amounts, allocatable: Amounts) -> None:
        if old := self._filed.pop(name, None):
            count_in(self._by_free, old[0], -old[1])
            self.in_use -= old[1]
        if bit and any(free.get(r, 0) < allocatable.get(r, 0) for r in self.packed):
            self._filed[name] = (key := tuple(free.get(r, 0) for r in self.packed)), bit
            count_in(self._by_free, key, bit)
            self.in_use += bit

    def packs(self, placement: Placement, need: Amounts) -> list[str]:
        """The resources by which such a pod is packed."""
        return [] if placement.has_preferences else [r for r in self.packed if r in need]

    def fullest_first(self, need: Amounts) -> list[int]:
        """Sets of nodes with enough free of the packed resources in `need`, by how much that is."""
        asked = [(index, need[r]) for index, r in enumerate(self.packed) if r in need]
        keys = [key for key in self._by_free if all(key[index] >= n for index, n in asked)]
        keys.sort(key=lambda key: [key[index] for index, _ in asked])
        return [self._by_free[key] for key in keys]
