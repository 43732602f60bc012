"""What is known of a gang only by adding up several objects."""

from collections import Counter
from typing import NamedTuple

from quotagate.engine.model.objects import GangSpec


class Addition(NamedTuple):
    """What one member adds to the settings of its PodGroup."""

    # The PodGroup's `namespace/name`.
    group: str
    owner: str
    succeeded: int


class Additions:
    def __init__(self) -> None:
        self._by_group: dict[str, Counter[Addition]] = {}

    def __len__(self) -> int:
        return len(self._by_group)

    def count(self, addition: Addition, step: int) -> bool:
        """True if it is the first or the last of its kind."""
        counts = self._by_group.setdefault(addition.group, Counter())
        counts[addition] += step
        left = counts[addition]
        if not left:
            del counts[addition]
        if not counts:
            del self._by_group[addition.group]
        return left == max(step, 0)

    def amend(self, group: str, spec: GangSpec) -> GangSpec:
        succeeded: dict[str, int] = {}
        for each in self._by_group.get(group, ()):
            succeeded[each.owner] = max(each.succeeded, succeeded.get(each.owner, 0))
        return spec._replace(succeeded=sum(succeeded.values()))
