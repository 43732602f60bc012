"""The table of reservations, as plain values."""

from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.reservations import Nomination, Reservation
from quotagate.engine.model.decisions import ReservedPod, ReservedRoom
from quotagate.engine.queue.holds import Hold


def row_of(reservation: Reservation) -> ReservedRoom:
    nodes, starts_by = reservation.nodes, None
    victims: tuple[PodRecord, ...] = ()
    if isinstance(reservation, Hold):
        workload = reservation.waiter.workload
        # A waiter stands for pods that are alike, and its first may have changed.
        places = [*nodes.values()] if len(workload) == 1 else [*map(nodes.get, workload)]
        nodes = dict(zip(workload, places or [None], strict=True))
        starts_by = reservation.starts_by
    elif isinstance(reservation, Nomination):
        victims = reservation.victims_left if reservation.is_planned else ()
        starts_by = reservation.ready_at
    pods = tuple(reserved_pod(record, node) for record, node in nodes.items())
    if isinstance(reservation, Hold):
        flavors = tuple(flavor.name for flavor in reservation.flavors)
        pods = tuple(each._replace(flavors=flavors) for each in pods)
    return ReservedRoom(
        reservation.state,
        reservation.binds,
        pods,
        tuple(record.pod for record in victims),
        starts_by,
    )


def reserved_pod(record: PodRecord, node: str | None) -> ReservedPod:
    flavors = tuple(flavor.name for flavor in record.flavors)
    moved = record.replaces.pod if record.placeholder and record.replaces else None
    return ReservedPod(record.pod, record.quota.name, node, flavors, record.placeholder, moved)
