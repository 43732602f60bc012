"""A quota's waiting pods, in groups that share a reason, and as workloads in order."""

from collections.abc import Hashable, Iterable

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.decisions import Waiting
from quotagate.engine.queue.pending import Queue
from quotagate.engine.report.reasons import why
from quotagate.engine.report.starts import starts_in


def groups_of(queue: Queue, waiting: Iterable[PodRecord]) -> list[list[PodRecord]]:
    groups: dict[Hashable, list[PodRecord]] = {}
    for record in waiting:
        pod, filed = record.pod, queue.filed.get(record)
        key: Hashable = (record.membership, pod.exempt, pod.veto, pod.other_gates, record.gang_key)
        if filed is not None:
            is_timed = not filed.waiter.together and record in starts_in(queue, record)
            key = record if is_timed else filed.waiter
        elif record.is_admitted or record in queue.backoff.entries:
            key = record
        groups.setdefault(key, []).append(record)
    return list(groups.values())


def workloads_of(queue: Queue, waiting: Iterable[PodRecord]) -> list[Waiting]:
    workloads: dict[Hashable, list[tuple[tuple[object, ...], PodRecord, Waiting]]] = {}
    for group in groups_of(queue, waiting):
        wait, filed = why(queue, group[0]), queue.filed.get(group[0])
        for record in group:
            assert wait is not None
            priority, *age = record.order
            is_new, member_turn = True, (0.0, 0)
            if filed is not None:
                is_new, member_turn = filed.waiter.order.is_new, filed.waiter.order.member_turn
            # Members take turns, so each one's second pod comes after everybody's first.
            alike = filed.waiter.alike if filed and filed.waiter.members else None
            turn = (alike.index((queue.filed[record].order, record)) if alike else 0, member_turn)
            order = (filed is None, is_new, priority, turn, *age)
            entry = (order, record, Waiting((), record.gang_key, wait))
            workloads.setdefault(record.gang_key or record, []).append(entry)
    ordered = sorted(sorted(entries, key=lambda e: e[0]) for entries in workloads.values())
    return [each[0][2]._replace(pods=tuple(entry[1].pod for entry in each)) for each in ordered]
