"""Whether some running pods are to be evicted: when, and for whom."""

from collections.abc import Iterable, Mapping, Sequence

from quotagate.api import keys
from quotagate.engine.model.objects import Pod
from quotagate.explain.answer import Happening, PlannedEviction
from quotagate.explain.record import PLANNED, Statement
from quotagate.explain.settling import settled_engine
from quotagate.files.sources import Source
from quotagate.planning.scene import Scene


def notices(sources: Iterable[Source]) -> dict[str, str]:
    """By pod UID, the time that the leader has put on it."""
    return {
        source.metadata["uid"]: at
        for source in sources
        if source.kind == "Pod"
        and (at := source.metadata.get("annotations", {}).get(keys.EVICT_AT))
    }


def announced_eviction(
    pods: Sequence[Pod],
    times: Mapping[str, str],
    events: Sequence[Happening],
    waiting: Mapping[str, Statement],
) -> PlannedEviction | None:
    """`waiting` has the leader's word on other pods, by their keys."""
    victims = [pod for pod in pods if pod.uid in times and pod.grace_ends is None]
    if not victims:
        return None
    first = min(victims, key=lambda pod: times[pod.uid])
    at = times[first.uid]
    said = [e for e in events if (e.reason, e.pod) == (PLANNED, first.name)]
    message, needed_by = (said[-1].message, said[-1].needed_by) if said else (None, None)
    # Events expire, and the user may not be allowed to read them.
    outlooks = ((key, each.outlook) for key, each in waiting.items())
    claimants = (
        key for key, each in outlooks if each.evicts_at == at and first.key in each.victims
    )
    needed_by = needed_by or next(claimants, None)
    return PlannedEviction(sorted(pod.key for pod in victims), at, needed_by, message)


def likely_eviction(pods: Sequence[Pod], scene: Scene) -> PlannedEviction | None:
    """For files, where no leader has announced anything."""
    running = [pod for pod in pods if pod.node]
    engine = settled_engine(scene) if running else None
    planned = {p.key: notice for p in running if engine and (notice := engine.notice(p.uid))}
    if not planned:
        return None
    first = min(planned.values(), key=lambda notice: notice.at)
    needed_by = first.for_pod.key if first.for_pod else None
    return PlannedEviction(sorted(planned), None, needed_by, first.message)
