"""Room that is held for a named workload until its victims have left."""

import math
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from quotagate.engine.cache.accounts import ByAccount
from quotagate.engine.cache.disruption import BudgetKey
from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.pods import PodRecord, Workload
from quotagate.engine.cache.tree import Quota
from quotagate.engine.cache.wins import Tier
from quotagate.engine.model.amounts import count_in
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import DisruptionBudget

_Item = TypeVar("_Item")
_SOON = 60


@dataclass(eq=False)
class Nomination:
    number: int
    # The node of each pod; None where that is left to the scheduler or an autoscaler.
    nodes: dict[PodRecord, str | None]
    tier: Tier
    victims: tuple[PodRecord, ...]
    opened: float
    # When the victims will be evicted, and what that waits for. None once they have been.
    due: float | None
    delay: Reason
    # When the room should be free.
    ready_at: float
    # Its reclaim delay is longer, since the victims would lose much work.
    is_patient: bool = False
    # If it waits for the deadline to overrule its victims' budgets: those, as they were then.
    budgets: dict[BudgetKey, DisruptionBudget] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.workload: Workload = tuple(self.nodes)
        self.quota = self.workload[0].quota
        self.priority = min(record.pod.priority for record in self.workload)

    @property
    def places(self) -> dict[PodRecord, str]:
        return {record: node for record, node in self.nodes.items() if node}

    @property
    def has_evicted(self) -> bool:
        return self.due is None and self.workload[0].win is not None

    def can_give_way(self, now: float) -> bool:
        """To a better right: if it has evicted nobody yet, or its victims are slow to leave."""
        return not self.has_evicted or self.ready_at > now + _SOON


class Overlay:
    """Room to count as taken, or as freed if negative, on top of the books' `later`."""

    def __init__(self) -> None:
        self.levels: ByAccount = {}
        # The part that also counts when a quota's usage is set against its share.
        self.usage: ByAccount = {}
        self.nodes: dict[str, dict[str, int]] = {}
        self.freed: NodeSet = 0


class Timeline(Generic[_Item]):
    """Things in order of a time, so that the late ones are found without a look at the rest."""

    def __init__(self) -> None:
        self.entries: dict[_Item, tuple[float, int, _Item]] = {}
        self._sorted: list[tuple[float, int, _Item]] = []

    def set(self, item: _Item, number: int, time: float | None) -> None:
        if old := self.entries.pop(item, None):
            del self._sorted[bisect_left(self._sorted, old[:2])]
        if time is not None:
            self.entries[item] = (time, number, item)
            insort(self._sorted, self.entries[item])

    @property
    def first(self) -> float | None:
        return self._sorted[0][0] if self._sorted else None

    def after(self, time: float) -> list[tuple[float, int, _Item]]:
        return self._sorted[bisect_left(self._sorted, (time, math.inf)) :]

    def between(self, start: float, end: float) -> list[tuple[float, int, _Item]]:
        first, last = (bisect_left(self._sorted, (time, math.inf)) for time in (start, end))
        return self._sorted[first:last]

    def first_after(self, time: float) -> float | None:
        index = bisect_left(self._sorted, (time, math.inf))
        return self._sorted[index][0] if index < len(self._sorted) else None

    def last_by(self, time: float) -> float | None:
        index = bisect_left(self._sorted, (time, math.inf))
        return self._sorted[index - 1][0] if index else None

    def __iter__(self) -> Iterator[tuple[float, int, _Item]]:
        return iter(self._sorted)


class Nominations:
    def __init__(self) -> None:
        self.by_readiness: Timeline[Nomination] = Timeline()
        self.by_tier: dict[Tier, dict[Nomination, None]] = {tier: {} for tier in Tier}
        self.by_quota: dict[Quota, dict[Nomination, None]] = {}
        # By shape of pod: the nodes that are kept for such pods, nominated or about to land.
        self._kept: dict[Hashable, Counter[str]] = {}
        self._keeps: dict[PodRecord, tuple[Hashable, str]] = {}

    def __bool__(self) -> bool:
        return bool(self.by_readiness.entries)

    def add(self, nomination: Nomination) -> None:
        self.by_readiness.set(nomination, nomination.number, nomination.ready_at)
        self.by_tier[nomination.tier][nomination] = None
        self.by_quota.setdefault(nomination.quota, {})[nomination] = None

    def remove(self, nomination: Nomination) -> None:
        self.by_readiness.set(nomination, nomination.number, None)
        del self.by_tier[nomination.tier][nomination]
        del self.by_quota[nomination.quota][nomination]
        if not self.by_quota[nomination.quota]:
            del self.by_quota[nomination.quota]

    def keep(self, record: PodRecord, node: str | None) -> bool:
        """Note the node that others must keep off for its sake. Returns whether one came free."""
        if old := self._keeps.pop(record, None):
            count_in(self._kept[old[0]], old[1], -1)
            if not self._kept[old[0]]:
                del self._kept[old[0]]
        if node is not None:
            shape = record.signature.shape
            self._keeps[record] = (shape, node)
            self._kept.setdefault(shape, Counter())[node] += 1
        return old is not None and old[1] != node

    def kept_nodes(self, but_for: Container[Hashable]) -> set[str]:
        """Pods of one shape that each have a node kept may as well swap, so those are left out."""
        return {n for shape, nodes in self._kept.items() if shape not in but_for for n in nodes}
