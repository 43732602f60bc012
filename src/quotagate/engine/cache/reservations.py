"""The one table of room that is kept for work which has yet to start.

    a starving workload     Gathering ─────────────────────────┐
    a reclaim, a move       Planned ──> Draining ──────────────┼──> Ready, until its pods land
    pods to come            (staged, restarted or moved) ──────┘

Each reservation has one timer. `cycle/expiry.py` says when it runs out.
"""

from collections.abc import Iterator
from itertools import count

from quotagate.engine.cache.accounts import ByAccount
from quotagate.engine.cache.credit import Credit, Freed
from quotagate.engine.cache.disruption import BudgetKey
from quotagate.engine.cache.moves import Move
from quotagate.engine.cache.nodes import NodeSet
from quotagate.engine.cache.pods import Member, PodRecord, State, Workload
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.timeline import Timeline
from quotagate.engine.cache.timers import Timers
from quotagate.engine.cache.wins import Tier
from quotagate.engine.model.amounts import Amount, count_in
from quotagate.engine.model.decisions import Binds, Reason, ReservationState
from quotagate.engine.model.objects import DisruptionBudget

# Victims that are gone within this time are not slow.
_SOON = 60
_NUMBERS = count()


class Reservation:
    def __init__(
        self, state: ReservationState, nodes: dict[PodRecord, str | None], tier: Tier = Tier.MIN
    ) -> None:
        self.number = next(_NUMBERS)
        self.state = state
        self.binds = Binds.EVERYONE
        # The node of each pod. None where that is left to the scheduler or an autoscaler.
        self.nodes = nodes
        # How well its quota covers it.
        self.tier = tier

    @property
    def places(self) -> dict[PodRecord, str]:
        return {record: node for record, node in self.nodes.items() if node}


class Nomination(Reservation):
    """For a waiting workload whose room will be free at a known time."""

    def __init__(
        self,
        state: ReservationState,
        nodes: dict[PodRecord, str | None],
        tier: Tier,
        victims: Workload,
        ready_at: float,
    ) -> None:
        super().__init__(state, nodes, tier)
        self.workload: Workload = tuple(nodes)
        self.quota = self.workload[0].quota
        self.priority = min(record.pod.priority for record in self.workload)
        self.is_planned = state is ReservationState.PLANNED
        self.has_evicted = not self.is_planned and self.workload[0].win is not None
        self.victims = victims
        # When the room should be free.
        self.ready_at = ready_at
        self.credit: Credit | None = None
        # Goes up whenever its credit, or that of one of its joiners, changes.
        self.bookings = 0

        # The rest is for a Planned one. When its victims are evicted, and what that waits for:
        self.due = ready_at
        self.waits_for = Reason.RECLAIM_PLANNED
        self.is_patient = False
        # If the deadline is to overrule its victims' disruption budgets: those, as they were.
        self.budgets: dict[BudgetKey, DisruptionBudget] = {}
        # A plan's victims may free more than it needs. Other workloads join it to have that.
        self.joined: Nomination | None = None
        self.joiners: dict[Nomination, None] = {}
        self.surplus: Freed | None = None
        # If its victims are moved: who has yet to be, and the placeholder of each on its new node.
        self.moves: list[Move] = []
        self.destinations: dict[PodRecord, PodRecord] = {}
        # Since when its next move has waited for something other than the last one.
        self.stalled_at: float | None = None

    @property
    def plan(self) -> "Nomination":
        """The one whose victims it waits for."""
        return self.joined or self

    @property
    def victims_left(self) -> Workload:
        """But for those that have finished."""
        return tuple(record for record in self.victims if record.state <= State.BOUND)

    def can_give_way(self, now: float) -> bool:
        """To a better right: if it has evicted nobody yet, or its victims are slow to leave."""
        return not self.has_evicted or self.ready_at > now + _SOON

    def order(self, now: float) -> tuple[bool, Tier, int]:
        """When room is short, the last in this order gives way."""
        return self.can_give_way(now), self.tier, self.number


class Overlay:
    """Room to count as taken, or as freed if negative, on top of the books' `later`."""

    def __init__(self) -> None:
        self.levels: ByAccount = {}
        # The part that also counts when a quota's usage is set against its share.
        self.usage: ByAccount = {}
        self.nodes: dict[str, dict[str, Amount]] = {}
        self.freed: NodeSet = 0
        # What a workload that has a start time will take of its members' maxes.
        self.members: dict[Member, dict[str, Amount]] = {}


class Reservations:
    def __init__(self) -> None:
        self.timers: Timers[Reservation] = Timers()
        # The nominations, by when their room is free, by tier and by quota.
        self.nominations: Timeline[Nomination] = Timeline()
        self.by_tier: dict[Tier, dict[Nomination, None]] = {tier: {} for tier in Tier}
        self.by_quota: dict[Quota, dict[Nomination, None]] = {}
        # Those that were promised a start time which they can keep, by that time.
        self.promised: Timeline[Nomination] = Timeline()
        # The plans that others could join, and those whose pods have changed since their booking.
        self.with_surplus: dict[Nomination, None] = {}
        self.to_rebook: dict[Nomination, None] = {}
        # The nominations whose pods have rules about other pods.
        self.with_rules: dict[Nomination, None] = {}
        # By pod: released ones that have a node kept, and those that stand in for pods to come.
        self.ready: dict[PodRecord, Reservation] = {}
        self.placeholders: dict[PodRecord, None] = {}
        # What Gathering ones hold against every borrower, and against their own quota's queue.
        self.against_borrowers = Overlay()
        self.against_own_queue: dict[Quota, Overlay] = {}
        self._rows: dict[Reservation, None] = {}
        # The node that is kept for each pod, and for how many pods each node is.
        self._kept: dict[PodRecord, str] = {}
        self._kept_for: dict[str, Amount] = {}

    def __iter__(self) -> Iterator[Reservation]:
        return iter(self._rows)

    def __contains__(self, reservation: Reservation) -> bool:
        return reservation in self._rows

    @property
    def has_nominations(self) -> bool:
        return bool(self.nominations.entries)

    def windows_beside(self, nomination: Nomination) -> list[Nomination]:
        """The plans that call in loans for its quota. They ask only for what its pods leave."""
        if nomination.workload[0].calls_in_loans:
            return []
        near = (each for level in nomination.quota.path for each in self.by_quota.get(level, ()))
        windows = (each for each in near if each.is_planned and each.workload[0].calls_in_loans)
        return [each for each in windows if each is not nomination.joined]

    def add(self, reservation: Reservation, expires: float | None) -> None:
        self._rows[reservation] = None
        self.timers.set(reservation, expires)
        if isinstance(reservation, Nomination):
            self.nominations.set(reservation, reservation.number, reservation.ready_at)
            self.by_tier[reservation.tier][reservation] = None
            self.by_quota.setdefault(reservation.quota, {})[reservation] = None
            if any(record.pod.placement.peers for record in reservation.workload):
                self.with_rules[reservation] = None
            clock = reservation.workload[0].clock
            if clock and clock.starts_by and clock.starts_by >= reservation.ready_at:
                self.promised.set(reservation, reservation.number, clock.starts_by)

    def remove(self, reservation: Reservation) -> None:
        del self._rows[reservation]
        self.timers.set(reservation, None)
        if isinstance(reservation, Nomination):
            self.nominations.set(reservation, reservation.number, None)
            self.promised.set(reservation, reservation.number, None)
            del self.by_tier[reservation.tier][reservation]
            self.with_rules.pop(reservation, None)
            del self.by_quota[reservation.quota][reservation]
            if not self.by_quota[reservation.quota]:
                del self.by_quota[reservation.quota]

    def add_ready(self, nodes: dict[PodRecord, str | None], expires: float | None) -> Reservation:
        """For pods that are admitted. It ends when the last of them has been let go."""
        reservation = Reservation(ReservationState.READY, nodes)
        for record in nodes:
            self.let_go(record)
            self.ready[record] = reservation
            if record.placeholder:
                self.placeholders[record] = None
        self.add(reservation, expires)
        return reservation

    def let_go(self, record: PodRecord) -> None:
        if reservation := self.ready.pop(record, None):
            self.placeholders.pop(record, None)
            del reservation.nodes[record]
            if not reservation.nodes:
                self.remove(reservation)

    def keep_node(self, record: PodRecord, node: str | None) -> bool:
        """Note the node that others must keep off for its sake. Returns whether one came free."""
        old = self._kept.pop(record, None)
        if old is not None:
            count_in(self._kept_for, old, -1)
        if node is not None:
            self._kept[record] = node
            count_in(self._kept_for, node, 1)
        return old is not None and old != node

    def kept_nodes(self) -> set[str]:
        """Where a nominated or released pod, or one to come, has its place."""
        return set(self._kept_for)

    def held_nodes(self) -> set[str]:
        """Those, and the nodes of holds and windows."""
        return {node for row in self._rows for node in row.places.values()}
