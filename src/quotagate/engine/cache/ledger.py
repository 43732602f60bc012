"""Every pod, the quota that it belongs to, and what it was charged."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import count

from quotagate.engine.cache.accounts import Tally
from quotagate.engine.cache.membership import Memberships
from quotagate.engine.cache.nodes import Nodes
from quotagate.engine.cache.pods import ADMITTED, Charge, Member, PodRecord, Slot, State
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.tree import Tree
from quotagate.engine.model.amounts import Amount, add_to, count_in
from quotagate.engine.model.decisions import Membership
from quotagate.engine.model.objects import DEFAULT_QUOTA, Pod


class _Tenancy:
    """The pods of one namespace with one quota label. They all belong to the same quota."""

    __slots__ = ("label", "last_charge", "membership", "namespace", "records")

    def __init__(self, namespace: str, label: str | None, membership: Membership) -> None:
        self.namespace = namespace
        self.label = label
        self.membership = membership
        self.records: dict[PodRecord, None] = {}
        # Pods that come in a row are mostly charged alike, and can keep one copy.
        self.last_charge: Charge | None = None

    @property
    def handles(self) -> tuple[tuple[str, str], ...]:
        """Everything that it is looked up by."""
        by_label = (("label", self.label),) if self.label else ()
        return (*by_label, ("namespace", self.namespace), ("quota", self.membership.quota))


class Ledger:
    def __init__(self, tree: Tree, nodes: Nodes, memberships: Memberships) -> None:
        self.records: dict[str, PodRecord] = {}
        # What each member holds, where a policy names members.
        self.members: dict[Member, dict[str, Amount]] = {}
        # Quotas that run a pod of a priority that they did not, until somebody takes the set.
        self.new_priorities: dict[Quota, None] = {}
        # Quotas with a pod that has taken room, or stays after all. The same goes for this set.
        self.took_room: dict[Quota, None] = {}
        self._tree = tree
        self._nodes = nodes
        self._memberships = memberships
        self._numbers = count()
        self._tenancies: dict[tuple[str, str | None], _Tenancy] = {}
        self._index: dict[tuple[str, str], dict[_Tenancy, None]] = {}

    def membership(self, namespace: str, label: str | None) -> Membership:
        tenancy = self._tenancies.get((namespace, label))
        return tenancy.membership if tenancy else self._memberships.of(namespace, label)

    def of_quota(self, name: str) -> Iterator[PodRecord]:
        for tenancy in self._index.get(("quota", name), ()):
            yield from tenancy.records

    def of_namespaces(self, names: frozenset[str] | None) -> Iterator[PodRecord]:
        """None stands for all."""
        for (namespace, _), tenancy in self._tenancies.items():
            if names is None or namespace in names:
                yield from tenancy.records

    def next_number(self) -> int:
        """Every pod that comes from now on has a higher one."""
        return next(self._numbers)

    def has(self, record: PodRecord) -> bool:
        return self.records.get(record.pod.uid) is record

    def new_record(self, pod: Pod) -> PodRecord:
        """One that is not on the books."""
        membership = self.membership(pod.namespace, pod.quota)
        return PodRecord(pod, next(self._numbers), membership, self._tree.quotas[membership.quota])

    def add(self, record: PodRecord) -> None:
        self.records[record.pod.uid] = record
        self._join(record)

    def replace_pod(self, record: PodRecord, pod: Pod) -> None:
        record.signed = None
        if pod.quota == record.pod.quota:
            record.pod = pod
            return
        self._part(record)
        record.pod = pod
        self._point(record, self.membership(pod.namespace, pod.quota))
        self._join(record)

    def remove(self, record: PodRecord) -> None:
        self._recharge(record, None)
        self._reslot(record, None)
        self._part(record)
        del self.records[record.pod.uid]

    def reassign(self, quotas: Iterable[str], namespaces: Iterable[str]) -> list[PodRecord]:
        """After these quotas or namespaces changed. Returns the pods whose membership did."""
        handles = [(kind, name) for name in quotas for kind in ("label", "quota")]
        handles += [("namespace", namespace) for namespace in namespaces]
        if ("label", DEFAULT_QUOTA) in handles:
            # Whether it is open says where the pods go that name a missing quota.
            handles = list(self._index)
        moved: list[PodRecord] = []
        for tenancy in [each for handle in handles for each in self._index.get(handle, ())]:
            membership = self._memberships.of(tenancy.namespace, tenancy.label)
            if membership != tenancy.membership:
                self._unlist(tenancy)
                tenancy.membership = membership
                self._list(tenancy)
                for record in tenancy.records:
                    self._point(record, membership)
                moved += tenancy.records
        return moved

    def book(self, record: PodRecord) -> None:
        """Make the books say what the record says."""
        charge, slot = self._charge_of(record), _slot_of(record)
        is_new = charge != record.charge
        has_moved = slot != record.slot
        if (is_new or has_moved) and record.state > State.GATED and not record.is_terminating:
            self.took_room[record.quota] = None
        if is_new:
            tenancy = self._tenancies[record.pod.namespace, record.pod.quota]
            if charge != tenancy.last_charge:
                tenancy.last_charge = charge
            self._recharge(record, tenancy.last_charge)
        if has_moved:
            self._reslot(record, slot and self._nodes.one_copy(slot))

    def members_of(self, record: PodRecord) -> tuple[Member, ...]:
        pod = record.pod
        if not self._tree.terms:
            return ()
        return tuple(
            (level, pod.namespace if by == "namespace" else pod.labels.get(by, ""))
            for level in record.quota.path
            if (by := level.terms.members_by)
        )

    def _charge_of(self, record: PodRecord) -> Charge | None:
        pod, state = record.pod, record.state
        admitted = state in ADMITTED
        is_set_aside = pod.other_gates or pod.is_stopped
        is_demand = record.membership.counts_while_waiting and not is_set_aside
        if state > State.BOUND or not (admitted or is_demand):
            return None
        tallies = _tallies(state, pod.preemptible, record.is_terminating)
        if record.placeholder and (record.calls_in_loans or record.is_for_a_move):
            # What a quota keeps is in its request already, and so is a pod that is moved.
            tallies = tuple(tally for tally in tallies if tally != "demand")
        priority = pod.priority if admitted and pod.preemptible else None
        members = self.members_of(record) if admitted or "held" in tallies else ()
        return Charge(record.quota, record.amounts, tallies, priority, members)

    def _recharge(self, record: PodRecord, new: Charge | None) -> None:
        old, record.charge = record.charge, new
        # Leaving `demand` alone where it is unchanged keeps the divided shares valid.
        same = old and new and old.quota is new.quota and old.amounts == new.amounts
        is_planned = (
            record.state is State.HELD and record.nomination and record.nomination.is_planned
        )
        if not (same and is_planned):
            self._tree.certain_changes += 1
        for charge, other, sign in ((old, new, -1), (new, old, 1)):
            if charge is None:
                continue
            self._tree.touch(charge.quota)
            for tally in charge.tallies:
                if not (same and other and tally in other.tallies):
                    self._tree.post(charge.quota, tally, charge.amounts, sign)
                    if tally == "used":
                        count_in(charge.quota.charged_for, charge.resources, sign)
            if charge.priority is not None:
                charge.quota.note_change(record)
                was_there = old and (old.quota, old.priority) == (charge.quota, charge.priority)
                if not (was_there or charge.priority in charge.quota.priorities):
                    self.new_priorities[charge.quota] = None
                count_in(charge.quota.priorities, charge.priority, sign)
            for member in charge.members:
                add_to(held := self.members.setdefault(member, {}), charge.amounts, sign)
                if not any(held.values()):
                    del self.members[member]

    def _reslot(self, record: PodRecord, new: Slot | None) -> None:
        old, record.slot = record.slot, new
        if old is not None:
            self._nodes.post(record, old, -1)
        if new is not None:
            self._nodes.post(record, new, 1)

    def _point(self, record: PodRecord, membership: Membership) -> None:
        record.membership, record.signed = membership, None
        record.quota = self._tree.quotas[membership.quota]
        # What is known of a node depends on whose its pods are. Booking puts the pod back.
        self._reslot(record, None)

    def _join(self, record: PodRecord) -> None:
        key = (record.pod.namespace, record.pod.quota)
        if key not in self._tenancies:
            self._tenancies[key] = _Tenancy(*key, self.membership(*key))
            self._list(self._tenancies[key])
        self._tenancies[key].records[record] = None

    def _part(self, record: PodRecord) -> None:
        key = (record.pod.namespace, record.pod.quota)
        tenancy = self._tenancies[key]
        del tenancy.records[record]
        if not tenancy.records:
            self._unlist(self._tenancies.pop(key))

    def _list(self, tenancy: _Tenancy) -> None:
        for handle in tenancy.handles:
            self._index.setdefault(handle, {})[tenancy] = None

    def _unlist(self, tenancy: _Tenancy) -> None:
        for handle in tenancy.handles:
            del self._index[handle][tenancy]
            if not self._index[handle]:
                del self._index[handle]


@cache
def _tallies(state: State, preemptible: bool, terminating: bool) -> tuple[Tally, ...]:
    admitted, held = state in ADMITTED, state is State.HELD
    applies: dict[Tally, bool] = {
        "demand": True,
        "used": admitted,
        "held": held,
        "pinned_demand": not preemptible,
        "pinned_used": admitted and not preemptible,
        "pinned_held": held and not preemptible,
        "terminating": admitted and terminating,
        "overdue": state is State.OVERDUE and not terminating,
    }
    return tuple(tally for tally, does in applies.items() if does)


def _slot_of(record: PodRecord) -> Slot | None:
    pod, nomination = record.pod, record.nomination
    node = pod.node if record.admitted_at is not None else None
    is_there = node is not None or not (nomination or record.placeholder)
    if node is None and record.nominated_node:
        node, is_there = record.nominated_node, False
    elif node is None and nomination:
        node = nomination.nodes[record]
    elif node is None and record.start:
        node = record.start.assumed_node
    if node is None or record.state is State.FINISHED:
        return None
    # The scheduler counts a stuck pod until it is gone, and nobody knows when that will be.
    stays = record.state is State.STUCK or not record.is_terminating
    return Slot(node, record.requests, is_there, stays, pod.uses)
