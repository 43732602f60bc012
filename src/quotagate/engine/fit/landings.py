"""Pods that were just released, and that may land on other nodes than we expect."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination

# The scheduler places a pod, or turns it down, within this time.
_SETTLING = 10


class Landing(NamedTuple):
    pod: PodRecord
    by: float


def last_landing(
    cache: Cache, names: Iterable[str | None], plan: Nomination | None = None
) -> Landing | None:
    """The last of those that could land on these nodes, or that are victims of the plan.

    Pods that are released once the nodes are held are kept off them, so the wait has an end.
    """
    named = [name for name in names if name] if cache.unplaced else []
    nodes, last = cache.nodes.named(named), None
    if nodes:
        for record in cache.unplaced:
            start, by = record.start, (record.admitted_at or 0) + _SETTLING
            is_landing = start and start.assumed_node and by > (last.by if last else cache.now)
            if not is_landing:
                continue
            is_victim = plan and record.victim_of is plan
            if is_victim or (not _avoids(record, named) and cache.allowed_nodes(record) & nodes):
                last = Landing(record, by)
    return last


def _avoids(record: PodRecord, names: list[str]) -> bool:
    """A quick look: during a large reclaim, each release names hundreds of nodes, in order."""
    avoid = record.start.release.avoid if record.start and record.start.release else ()
    return all(name in avoid[(at := bisect_left(avoid, name)) : at + 1] for name in names)
