"""The pods that could be evicted, in groups of which any one is as good a victim as another."""

from bisect import insort
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord, Workload
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.preemption.rules import can_be_evicted


class Alike(list[PodRecord]):
    """Youngest first. A search may pause while it holds one, so a change makes a new one."""

    def __init__(self, records: Iterable[PodRecord] = ()) -> None:
        super().__init__(records)
        # Whatever a search has worked out from these pods, for the next.
        self.derived: dict[Hashable, Any] = {}

    @cached_property
    def singly(self) -> list[Workload]:
        return list(zip(self))


class Grouping:
    def __init__(
        self, cache: Cache, records: Iterable[PodRecord], can_go: Callable[[PodRecord], bool]
    ) -> None:
        self._can_go = can_go
        # Whatever a search has worked out from all of the groups, until one of them changes.
        self.derived: dict[Hashable, Any] = {}
        self.budgets_seen = cache.budgets.changes
        self.keys: dict[PodRecord, Hashable] = {}
        self.groups: dict[Hashable, Alike] = {}
        # A win can end with no change to its pod.
        self.winners: dict[PodRecord, None] = {}
        self.refile(cache, dict.fromkeys(records, True))

    def refile(self, cache: Cache, belongs: dict[PodRecord, bool]) -> None:
        changed: dict[Hashable, Alike] = {}
        for record in belongs:
            self.winners.pop(record, None)
            if old := self.keys.pop(record, None):
                if old not in changed:
                    changed[old] = Alike(self.groups[old])
                changed[old].remove(record)
        for record in filter(belongs.get, belongs):
            if self._can_go(record) and not record.placeholder:
                key = self.keys[record] = _likeness(cache, record)
                if key not in changed:
                    changed[key] = Alike(self.groups.get(key, ()))
                insort(changed[key], record, key=_youth)
                if cache.wins.is_current(record):
                    self.winners[record] = None
        for key, group in changed.items():
            self.derived.clear()
            self.groups[key] = group
            if not group:
                del self.groups[key]


def grouping_of(cache: Cache, quota: Quota) -> Grouping:
    """A quota's groups are kept from one search to the next, and follow the pods that change."""
    known: Grouping | None = quota.grouping
    if known is None or known.budgets_seen != cache.budgets.changes:
        pods = cache.ledger.of_quota(quota.name)
        known = quota.grouping = Grouping(cache, pods, partial(can_be_evicted, cache))
    elif quota.changed_pods or known.winners:
        changed = [*quota.changed_pods, *filterfalse(cache.wins.is_current, known.winners)]
        if changed:
            known.refile(cache, {r: r.quota is quota and cache.ledger.has(r) for r in changed})
    quota.changed_pods.clear()
    return known


def _likeness(cache: Cache, record: PodRecord) -> Hashable:
    return (
        record.signature,
        record.state,
        record.has_a_node,
        record.flavors,
        record.win if record.win and cache.wins.is_current(record) else None,
        record.nomination,
        record.is_leaving,
        record.was_evicted,
        record.pod.fragile,
        record.pod.adopted,
        record.pod.shared_claims and record,
        cache.budgets.covering(record),
    )


def _youth(record: PodRecord) -> tuple[float, int]:
    return -(record.pod.since or 0), -record.number
