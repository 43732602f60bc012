"""A quota's waiting pods, in groups that share a reason, and as workloads in order."""

from collections.abc import Generator, Hashable, Iterable
from operator import itemgetter

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.model.objects import Pod
from quotagate.engine.queue.pending import Queue
from quotagate.engine.report.starts import starts_in


def groups_of(queue: Queue, waiting: Iterable[PodRecord]) -> list[list[PodRecord]]:
    groups: dict[Hashable, list[PodRecord]] = {}
    for record in waiting:
        pod, filed = record.pod, queue.filed.get(record)
        key: Hashable = (record.membership, pod.exempt, pod.veto, pod.other_gates, record.gang_key)
        if filed is not None:
            is_timed = not filed.waiter.together and record in starts_in(queue, record)
            key = record if is_timed else filed.waiter
        elif record in queue.awaiting_nodes:
            key = (record.gang_key, "awaits nodes")
        elif record.is_admitted or record in queue.backoff.entries:
            key = record
        groups.setdefault(key, []).append(record)
    return list(groups.values())


def workloads_of(
    queue: Queue, waiting: Iterable[PodRecord]
) -> Generator[None, None, list[tuple[Pod, ...]]]:
    records, orders = list(waiting), []
    for record in records:
        orders.append(_order_of(queue, record))
        yield
    workloads: dict[Hashable, list[Pod]] = {}
    for _, record in sorted(zip(orders, records, strict=True), key=itemgetter(0)):
        workloads.setdefault(record.gang_key or record, []).append(record.pod)
        yield
    return list(map(tuple, workloads.values()))


def _order_of(queue: Queue, record: PodRecord) -> tuple[object, ...]:
    priority, *age = record.order
    if (filed := queue.filed.get(record)) is None:
        return (True, True, priority, (0, (0.0, 0)), *age)
    waiter = filed.waiter
    # Members take turns, so each one's second pod comes after everybody's first.
    round_ = waiter.alike.index((filed.order, record)) if waiter.members and waiter.alike else 0
    return (False, waiter.order.is_new, priority, (round_, waiter.order.member_turn), *age)
