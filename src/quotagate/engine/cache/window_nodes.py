"""The nodes that have been cleared for a window, and that only its own quota's pods may use."""

from quotagate.engine.cache.nodes import Nodes, NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.reservations import Reservation, Reservations
from quotagate.engine.model.decisions import ReservationState


class WindowRoom(Reservation):
    """Its pods are the placeholders that the nodes were cleared for, and are off the books."""

    def __init__(self, quota: Quota, resource: str) -> None:
        super().__init__(ReservationState.READY, {})
        self.quota = quota
        # The device that it keeps. Pods that ask for none may still use the nodes.
        self.resource = resource


class WindowNodes:
    def __init__(self, table: Reservations, nodes: Nodes) -> None:
        self._table, self._nodes = table, nodes
        # By quota, and the resource or flavor that its window names.
        self.rooms: dict[tuple[Quota, str], WindowRoom] = {}

    def __bool__(self) -> bool:
        return bool(self.rooms)

    def add(self, quota: Quota, key: str, resource: str, nodes: dict[PodRecord, str]) -> None:
        if (room := self.rooms.get((quota, key))) is None:
            self._table.add(room := WindowRoom(quota, resource), None)
            self.rooms[quota, key] = room
        room.nodes.update(nodes)

    def release(self, quota: Quota, key: str, placeholders: list[PodRecord]) -> None:
        room = self.rooms[quota, key]
        for record in placeholders:
            del room.nodes[record]
        if not room.nodes:
            self._table.remove(self.rooms.pop((quota, key)))

    def against(self, record: PodRecord) -> list[WindowRoom]:
        """A pod that has been admitted keeps the nodes that it was released for."""
        return self._against_its_like(record) if record.admitted_at is None else []

    def closed_to_its_replacement(self, record: PodRecord) -> NodeSet:
        return self._nodes_of(self._against_its_like(record))

    def _against_its_like(self, record: PodRecord) -> list[WindowRoom]:
        """A window's placeholder needs nodes besides its own quota's, and may use a parent's."""
        allowed = record.quota.path[1:] if record.calls_in_loans else record.quota.path
        if record.pod.daemon:
            return []
        # Which of a claim's users pays for it can change at any moment.
        asks = [record.pod.requests, *(claim.requests for claim in record.pod.shared_claims)]
        return [
            room
            for room in self.rooms.values()
            if room.quota not in allowed and any(each.get(room.resource) for each in asks)
        ]

    def in_the_way_of(self, record: PodRecord) -> PodRecord | None:
        """The placeholder of a node that would otherwise take that pod."""
        allowed, need = self._nodes.allowed(record.pod.placement), footprint(record.requests)
        for room in self.against(record):
            for placeholder, name in room.nodes.items():
                info = self._nodes.by_name.get(name or "")
                if info and info.bit & allowed and fits(need, info.now):
                    return placeholder
        return None

    def closed_to(self, record: PodRecord) -> NodeSet:
        return self._nodes_of(self.against(record))

    def _nodes_of(self, rooms: list[WindowRoom]) -> NodeSet:
        return self._nodes.named(name for room in rooms for name in room.nodes.values())
