"""Beyond a gang's minimum, the hosts of one replica still start together."""

from collections import Counter

from quotagate.engine.cache.gangs import LIVE, Gang, Phase
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.objects import Replica
from quotagate.engine.queue.pending import Lineup, Queue


def queue_replicas(queue: Queue, gang: Gang, lineup: Lineup) -> None:
    """Gives a waiter to each replica that has all of its hosts."""
    if not (gang.has_replicas or lineup.replicas):
        return
    complete = _complete(gang) if lineup.is_elastic else {}
    for replica, waiter in list(lineup.replicas.items()):
        if not queue.has(waiter) or set(waiter.together) != set(complete.get(replica, ())):
            queue.dissolve(lineup.replicas.pop(replica))
    for replica, hosts in complete.items():
        if replica not in lineup.replicas:
            for record in hosts:
                queue.leave(record)
            workload = tuple(sorted(hosts, key=lambda record: record.order))
            lineup.replicas[replica] = queue.join_together(workload, under_way=False)


def _complete(gang: Gang) -> dict[Replica, list[PodRecord]]:
    """The hosts that wait, by replica."""
    waiting: dict[Replica, list[PodRecord]] = {}
    for record in gang.each(Phase.WAITING):
        if record.pod.replica and record.is_managed:
            waiting.setdefault(record.pod.replica, []).append(record)
    live = Counter(record.pod.replica for record in gang.each(*LIVE)) if waiting else Counter()
    return {each: hosts for each, hosts in waiting.items() if len(hosts) + live[each] >= each.hosts}
