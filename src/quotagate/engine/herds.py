"""Pods that could be evicted, grouped by what makes one as good a victim as another."""

from collections.abc import Hashable, Iterable

from quotagate.engine.entry import Entry
from quotagate.engine.ledger import Herd
from quotagate.engine.state import State
from quotagate.engine.tree import Quota


def is_evictable(state: State, entry: Entry) -> bool:
    pod = entry.pod
    return (
        pod.preemptible
        and not (pod.critical or entry.is_leaving or entry.rests_until)
        and entry.is_admitted
        and entry.is_held_by_us
        and not entry.quota.outside
        and entry not in state.reservations
    )


def herds_among(state: State, entries: Iterable[Entry]) -> list[Herd]:
    alike: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        if is_evictable(state, entry):
            alike.setdefault(_likeness(state, entry), []).append(entry)
    return [[(entry,) for entry in sorted(herd, key=_age, reverse=True)] for herd in alike.values()]


def herds_of(state: State, quota: Quota) -> list[Herd]:
    """Kept until one of its pods changes, since a full cluster is searched again and again."""
    known = state.ledger.herds
    herds = known.get(quota.name) or herds_among(state, state.ledger.of_quota(quota.name))
    if herds:
        known[quota.name] = herds
    return herds


def _age(entry: Entry) -> tuple[float, int]:
    return (entry.pod.since or 0, entry.number)


def _likeness(state: State, entry: Entry) -> Hashable:
    pod = entry.pod
    return (
        entry.quota,
        *entry.amounts.items(),
        None if entry.amounts is pod.requests else tuple(pod.requests.items()),
        pod.priority,
        pod.node is None,
        pod.gang and entry.gang_key,
        entry.lapsed,
        state.budgets.covering(entry),
    )
