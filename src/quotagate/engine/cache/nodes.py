"""The nodes, and the room on each. A set of nodes is an integer with one bit for each."""

from collections.abc import Hashable, Iterable, Iterator

from quotagate.engine.cache.fullness import Fullness
from quotagate.engine.cache.pods import PodRecord, Slot
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts, add_to, count_in
from quotagate.engine.model.cards import Sharing
from quotagate.engine.model.objects import Node
from quotagate.engine.model.selectors import NODE_NAME, Placement, Requirement, Selector, Taint
from quotagate.engine.model.signature import Items

NodeSet = int

_ANY_NUMBER_OF_PODS = {"pods": 1 << 40}
# Forgetting an answer only means working it out again.
_MOST_REMEMBERED = 4096


def footprint(requests: Amounts) -> dict[str, Amount]:
    """What a pod takes from a node."""
    taken = {**requests, "pods": 1}
    return taken if all(taken.values()) else {resource: n for resource, n in taken.items() if n}


def fits(need: Amounts, free: Amounts) -> bool:
    for resource, amount in need.items():  # noqa: SIM110 (a generator costs three times as much)
        if free.get(resource, 0) < amount:
            return False
    return True


class NodeInfo:
    """One node. Pods may be seen on it before it is, or after it has gone."""

    __slots__ = ("allocatable", "bit", "credit", "later", "name", "node", "now", "pods")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.bit: NodeSet = 0
        self.allocatable: Amounts = NOTHING
        self.pods: dict[PodRecord, None] = {}
        # What is free now, and once leaving pods have gone and nominated ones have started.
        self.now: dict[str, Amount] = {}
        self.later: dict[str, Amount] = {}
        # The part of `later` that plans' victims are to free: see `credit.py`.
        self.credit: dict[str, Amount] = {}

    def free_without(self, quotas: frozenset[Quota]) -> Amounts:
        free = dict(self.later)
        for record in self.pods:
            if (
                (record.quota in quotas or record.nomination)
                and (slot := record.slot)
                and slot.later
            ):
                add_to(free, slot.requests)
                free["pods"] += 1
        return free


class Nodes:
    def __init__(self) -> None:
        self.by_name: dict[str, NodeInfo] = {}
        self.capacity: dict[str, Amount] = {}
        self.all: NodeSet = 0
        # The nodes of each kind, and the GPUs for which some kind changes what a whole one costs.
        self.sharing: dict[Sharing, NodeSet] = {}
        self.repriced: dict[str, int] = {}
        self.fullness = Fullness(())
        # Starting each search after the last node taken spreads pods much as the scheduler will.
        self.cursor = 0
        # Nodes that have gained and lost room, until somebody takes these sets.
        self.gained: NodeSet = 0
        self.lost: NodeSet = 0
        self._by_index: dict[int, NodeInfo] = {}
        self._naming: dict[str, int] = {}
        # By resource: the nodes that have it only under other names, as in MIG slices.
        self._under_other_names: dict[str, NodeSet] = {}
        self._labels: dict[str, dict[str, NodeSet]] = {}
        self._taints: dict[tuple[Taint, ...], NodeSet] = {}
        self._sizes: dict[Items, NodeSet] = {}
        self._answers: dict[Hashable, NodeSet] = {}
        # By size of pod: the nodes that had no room for it, and the moment of the last look.
        self._full: dict[Hashable, tuple[NodeSet, int]] = {}
        # The same, by size and by the quotas whose pods were taken to be gone.
        self._barren: dict[Hashable, tuple[NodeSet, int]] = {}
        # When each node last gained room, oldest first.
        self._gains: dict[NodeInfo, int] = {}
        self._moment = 0

    def change(self, name: str, node: Node | None) -> None:
        info = self._info(name)
        self._index(info, -1)
        self._add_free(info, info.allocatable, -1, -1)
        if node and not info.bit:
            info.bit = ~self.all & (self.all + 1)
            self._by_index[info.bit.bit_length()] = info
        elif not node:
            self._by_index.pop(info.bit.bit_length(), None)
            info.bit = 0
        info.node = node
        info.allocatable = {**_ANY_NUMBER_OF_PODS, **node.allocatable} if node else NOTHING
        self._add_free(info, info.allocatable, 1, 1)
        self._index(info, 1)
        self._answers.clear()
        self._drop_if_empty(info)

    def pack_by(self, resources: tuple[str, ...]) -> None:
        if resources != self.fullness.packed:
            self.fullness = Fullness(resources)
            for info in self.by_name.values():
                self.fullness.file(info.name, info.bit, info.later, info.allocatable)

    def post(self, record: PodRecord, slot: Slot, sign: int) -> None:
        info = self._info(slot.node)
        self._add_free(info, footprint(slot.requests), -sign * slot.now, -sign * slot.later)
        if sign > 0:
            info.pods[record] = None
        else:
            del info.pods[record]
            self._drop_if_empty(info)

    def one_copy(self, slot: Slot) -> Slot:
        """Like pods that come to a node one after the other can keep the same slot."""
        info = self.by_name.get(slot.node)
        last = next(reversed(info.pods)).slot if info and info.pods else None
        return last if last and last == slot else slot

    def add_credit(self, info: NodeInfo, amounts: Amounts, sign: int) -> None:
        add_to(info.credit, amounts, sign)
        if self.by_name.get(info.name) is info:
            self._add_free(info, amounts, 0, sign)

    def each(self, nodes: NodeSet, first: int = 0) -> Iterator[NodeInfo]:
        """In order from that index, and round again. A node that has gone is left out."""
        for part, index in ((nodes >> first, first), (nodes & ((1 << first) - 1), 0)):
            while part:
                step = (part & -part).bit_length()
                part, index = part >> step, index + step
                if info := self._by_index.get(index):
                    yield info

    def named(self, names: Iterable[str | None]) -> NodeSet:
        nodes = 0
        for name in names:
            if info := self.by_name.get(name or ""):
                nodes |= info.bit
        return nodes

    def allowed(self, placement: Placement) -> NodeSet:
        """The ready nodes that the pod's selector, affinity and tolerations let it use."""
        nodes = self._answers.get(placement)
        if nodes is None:
            nodes = self.matching(placement) & self.tolerated(placement)
            self._remember(placement, nodes)
        return nodes

    def matching(self, placement: Placement) -> NodeSet:
        """Whether or not they are ready or tainted."""
        nodes = self.selected(placement.node_selector)
        for terms in (*placement.also, *filter(None, [placement.affinity])):
            nodes &= self.selected_by_any(terms)
        return nodes

    def tolerated(self, placement: Placement) -> NodeSet:
        return sum(nodes for taints, nodes in self._taints.items() if placement.tolerates(taints))

    @property
    def taint_keys(self) -> set[str]:
        return {taint.key for taints in self._taints for taint in taints}

    def selected(self, selector: Selector) -> NodeSet:
        nodes = self.all
        for requirement in selector:
            nodes &= self._meeting(requirement)
        return nodes

    def selected_by_any(self, terms: tuple[Selector, ...]) -> NodeSet:
        nodes = 0
        for term in filter(None, terms):
            nodes |= self.selected(term)
        return nodes

    def domains(self, label: str) -> dict[str, NodeSet]:
        return self._labels.get(label, {})

    def labelled(self, label: str) -> NodeSet:
        if (nodes := self._answers.get(label)) is None:
            self._remember(label, nodes := sum(self.domains(label).values()))
        return nodes

    def count_domains(self, label: str, nodes: NodeSet) -> int:
        if (count := self._answers.get((label, nodes))) is None:
            count = sum(1 for domain in self.domains(label).values() if domain & nodes)
            self._remember((label, nodes), count)
        return count

    def sizes(self) -> Iterator[tuple[Amounts, NodeSet]]:
        return ((dict(size), nodes) for size, nodes in self._sizes.items())

    def large_enough(self, need: Amounts) -> NodeSet:
        if (key := frozenset(need.items())) not in self._answers:
            self._remember(key, sum(nodes for size, nodes in self.sizes() if fits(need, size)))
        return self._answers[key]

    def having(self, resource: str) -> NodeSet:
        return self.large_enough({resource: 1}) | self._under_other_names.get(resource, 0)

    def capacity_of(self, nodes: NodeSet, resource: str) -> Amount:
        """What they add to the cluster's. Where no node has slices, that is quick to say."""
        if (
            not any(each.slices for each in self.sharing)
            and resource not in self._under_other_names
        ):
            return self.total(nodes, resource)
        return sum(i.node.counted_capacity.get(resource, 0) for i in self.each(nodes) if i.node)

    def total(self, nodes: NodeSet, resource: str) -> Amount:
        return sum(size.get(resource, 0) * (nodes & of).bit_count() for size, of in self.sizes())

    def with_room(
        self, nodes: NodeSet, need: Amounts, without: frozenset[Quota] | None = None
    ) -> Iterator[NodeInfo]:
        """Those that have room once leaving pods have gone. A full node is looked at only once.

        `without`: as if these quotas' pods had gone too, and no room were held for any plan.
        """
        key = (frozenset(need.items()), without)
        known, most = (self._full, _MOST_REMEMBERED) if without is None else (self._barren, 64)
        full, moment = known.get(key) or (0, self._moment)
        if full:
            for info, gained_at in reversed(self._gains.items()):
                if gained_at <= moment:
                    break
                full &= ~info.bit
        if len(known) > most:
            known.clear()
        known[key] = full, (moment := self._moment)
        for info in self.each(nodes & ~full, self.cursor):
            if fits(need, info.later if without is None else info.free_without(without)):
                yield info
            else:
                known[key] = (full := full | info.bit), moment

    def _remember(self, question: Hashable, nodes: NodeSet) -> None:
        if len(self._answers) > _MOST_REMEMBERED:
            self._answers.clear()
        self._answers[question] = nodes

    def _meeting(self, requirement: Requirement) -> NodeSet:
        values = self.domains(requirement.key)
        if requirement.operator in ("In", "NotIn"):
            listed = sum(values.get(value, 0) for value in set(requirement.values))
            return listed if requirement.operator == "In" else ~listed
        if requirement.accepts(None):
            return ~sum(values.values())
        return sum(nodes for value, nodes in values.items() if requirement.accepts(value))

    def _info(self, name: str) -> NodeInfo:
        return self.by_name.get(name) or self.by_name.setdefault(name, NodeInfo(name))

    def _drop_if_empty(self, info: NodeInfo) -> None:
        if info.node is None and not info.pods:
            del self.by_name[info.name]
            self._gains.pop(info, None)

    def _add_free(self, info: NodeInfo, amounts: Amounts, now: int, later: int) -> None:
        free_now, free_later = info.now, info.later
        for resource, amount in amounts.items():
            free_now[resource] = free_now.get(resource, 0) + amount * now
            free_later[resource] = free_later.get(resource, 0) + amount * later
        if now > 0 or later > 0:
            self.gained |= info.bit
            self._moment += 1
            self._gains.pop(info, None)
            self._gains[info] = self._moment
        else:
            self.lost |= info.bit
        if self.fullness.packed:
            self.fullness.file(info.name, info.bit, free_later, info.allocatable)

    def _index(self, info: NodeInfo, sign: int) -> None:
        node, bit = info.node, sign * info.bit
        if node is None:
            return
        self.all += bit
        for key, value in (*node.labels.items(), (NODE_NAME, node.name)):
            count_in(self._labels.setdefault(key, {}), value, bit)
            if not self._labels[key]:
                del self._labels[key]
        count_in(self._sizes, frozenset(info.allocatable.items()), bit)
        if node.usable:
            count_in(self._taints, node.taints, bit)
        if sharing := node.sharing:
            count_in(self.sharing, sharing, bit)
            count_in(self.repriced, sharing.gpu, sign * sharing.reprices_whole_cards)
        for resource, amount in (node.capacity or NOTHING).items():
            if amount and not node.allocatable.get(resource):
                count_in(self._under_other_names, resource, bit)
        amounts = node.counted_capacity
        add_to(self.capacity, amounts, sign)
        # Mins of a resource that no node names are not scaled, so zero is not the same as absent.
        for resource in amounts:
            count_in(self._naming, resource, sign)
            if resource not in self._naming:
                del self.capacity[resource]
