"""Whether some running pods are to be evicted: when, and for whom."""

from collections.abc import Iterator, Sequence

from quotagate.api.pods.outlook import Outlook, read_outlook
from quotagate.engine.model.objects import Pod
from quotagate.explain.answer import Happening, PlannedEviction
from quotagate.explain.events import PLANNED
from quotagate.simulation.what_if import Playthrough
from quotagate.state.cluster import ClusterState


def announced_eviction(
    pods: Sequence[Pod], state: ClusterState, events: Sequence[Happening]
) -> PlannedEviction | None:
    times = state.pods.evict_at
    victims = [pod for pod in pods if pod.uid in times]
    if not victims:
        return None
    first = min(victims, key=lambda pod: times[pod.uid])
    at = times[first.uid]
    said = [e for e in events if (e.reason, e.pod) == (PLANNED, first.name)]
    message, needed_by = (said[-1].message, said[-1].needed_by) if said else (None, None)
    # Events expire, and the user may not be allowed to read them.
    claimants = (pod.key for pod, each in _preemptors(at, state) if first.key in each.victims)
    needed_by = needed_by or next(claimants, None)
    return PlannedEviction(sorted(pod.key for pod in victims), at, needed_by, message)


def announced_victims(first: Pod, at: str, state: ClusterState) -> tuple[list[str], bool]:
    """The pods that have notice for that time, and whether other workloads' plans end then too."""
    pods = state.pods.by_uid
    victims = sorted(pods[uid].key for uid, time in state.pods.evict_at.items() if time == at)
    return victims, not all(starts_with(first, other) for other, _ in _preemptors(at, state))


def _preemptors(at: str, state: ClusterState) -> Iterator[tuple[Pod, Outlook]]:
    """The waiting pods whose victims the leader has said that it evicts at that time."""
    for uid, said in state.pods.conditions.items():
        if (outlook := read_outlook(said.outlook)).evicts_at == at:
            yield state.pods.by_uid[uid], outlook


def starts_with(pod: Pod, other: Pod) -> bool:
    """Whether it is that pod, or another member of its gang."""
    is_member = pod.gang is not None and (other.namespace, other.gang) == (pod.namespace, pod.gang)
    return other.uid == pod.uid or is_member


def likely_eviction(pods: Sequence[Pod], played: Playthrough) -> PlannedEviction | None:
    """Where no leader has announced anything, or it names nobody."""
    found = {p.key: played.gone.get(p.uid) or played.engine.notice(p.uid) for p in pods if p.node}
    planned = {key: each for key, each in found.items() if each}
    if not planned:
        return None
    first = next(iter(planned.values()))
    needed_by = first.for_pod.key if first.for_pod else None
    return PlannedEviction(sorted(planned), None, needed_by, first.message)
