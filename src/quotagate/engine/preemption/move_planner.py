"""Clearing nodes by moving pods, for a workload within its min that fits the free amounts.

The nodes with the cheapest pods to move are chosen first, and then a new node for each of those
pods. Each new node has the room already, so no move waits for another.
"""

from collections.abc import Callable, Iterator

from quotagate.engine.cache.moves import Move
from quotagate.engine.cache.nodes import NodeInfo, NodeSet, footprint
from quotagate.engine.cache.pods import PodRecord, Workload
from quotagate.engine.cache.wins import Tier
from quotagate.engine.fit.domains import Places, Seating
from quotagate.engine.fit.nodes import all_fit, place, takes
from quotagate.engine.fit.pod_sets import EVERYWHERE, Group, PodSet
from quotagate.engine.fit.quota import broken_mins
from quotagate.engine.fit.request import Request, requests_of
from quotagate.engine.fit.verdict import Blocked, Verdict
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import NOTHING, Amounts, add_to, weight
from quotagate.engine.model.decisions import Reason
from quotagate.engine.preemption.movable import Movable
from quotagate.engine.preemption.rules import out_of_bounds, rights_of, tier_of
from quotagate.engine.preemption.search import Pausable

# How many choices of nodes are given up because a pod on them has nowhere to go.
_ATTEMPTS = 12
_PODS_BETWEEN_PAUSES, _MOVES_BETWEEN_PAUSES = 256, 32

# The pods to move, and the work that they lose.
_Cost = tuple[int, float]


def could_move_for(verdict: Verdict) -> bool:
    request = verdict.request
    if not (isinstance(verdict, Blocked) and verdict.reason is Reason.NO_NODE):
        return False
    if not request.cache.policy.move or request.released or request.first.pod.daemon:
        return False
    is_covered = tier_of(request, verdict.entitlement) <= Tier.SCARCE_MIN
    return is_covered and any(
        r.by_min for r in rights_of(request, verdict.entitlement, verdict.view)
    )


class MovePlanner:
    """The books may change whenever it pauses, so a plan is checked after the last pause."""

    def __init__(self, request: Request, movable: Movable) -> None:
        self._request, self._cache, self._movable = request, request.cache, movable
        # By pod set: what it would cost to make room for one of its pods on each node.
        self._costs: dict[PodRecord, dict[NodeInfo, _Cost]] = {}

    def find(self, look: Callable[[], WhatIf]) -> Pausable[tuple[Places, list[Move]] | None]:
        """`look` gives a new view of the books."""
        if not (yield from self._survey(look())):
            return None
        within = EVERYWHERE
        for _ in range(_ATTEMPTS):
            yield
            if not self._is_current():
                return None
            self._movable.forget()
            if not isinstance(found := (yield from self._attempt(look(), within)), int):
                return found
            if not found:
                break
            within &= ~found
        return None

    def _is_current(self) -> bool:
        """Whether its pods may still use the same nodes."""
        request = self._request
        now = requests_of(self._cache, request.workload)
        return any(each.pod_sets == request.pod_sets for each in now)

    def _survey(self, view: WhatIf) -> Pausable[bool]:
        """Returns whether each pod set has some node that moves could clear."""
        nodes, seen, within = self._cache.nodes, 0, ~out_of_bounds(self._request)
        for pod_set in self._request.on_nodes:
            costs = self._costs[pod_set.pods[0]] = {}
            for info in nodes.each(pod_set.nodes & within & nodes.large_enough(pod_set.need)):
                if (movers := self._to_clear(view, info, pod_set.need)) is not None:
                    costs[info] = self._cost_of(movers)
                if (seen := seen + len(info.pods) + 1) > _PODS_BETWEEN_PAUSES:
                    seen = 0
                    yield
            if not costs:
                return False
        return True

    def _attempt(
        self, view: WhatIf, within: NodeSet
    ) -> Pausable[tuple[Places, list[Move]] | NodeSet]:
        """Its nodes and the moves; or else the nodes not to try again, which may be none."""
        request = self._request
        if view.lacking(request.asked) or broken_mins(request, view):
            return 0
        seating = Seating(
            request, view, lambda part, among: self._fill(view, part, among), self._domains
        )
        if not (places := seating.places(request.required_groups, within & self._safe_nodes())):
            return 0
        request.place(view, places)
        movers: dict[Workload, NodeInfo] = {}
        cleared = view.under()
        for info in self._cache.nodes.each(self._cache.nodes.named(places.values())):
            if (
                needed := self._to_clear(cleared, info, view.placed_on(info.name), placed=True)
            ) is None:
                return info.bit
            for pods in needed:
                movers[pods] = info
                cleared.remove(Load(pods))
        moves: list[Move] = []
        version, own = self._cache.version, self._cache.nodes.named(places.values())
        for pods in sorted(movers, key=self._size_of, reverse=True):
            if len(movers) > _MOVES_BETWEEN_PAUSES and not len(moves) % _MOVES_BETWEEN_PAUSES:
                yield
            if not all(map(self._cache.ledger.has, pods)):
                continue
            # The last one's node most often has room too, and the cleared ones hardly ever.
            last = self._cache.nodes.named(moves[-1].places.values()) if moves else 0
            tries = (self._new_nodes(view, pods, among) for among in (last, ~own, own) if among)
            if (move := next(filter(None, tries), None)) is None:
                return movers[pods].bit
            moves.append(move)
        is_valid = version == self._cache.version or self._still_holds(moves)
        if is_valid and moves and self._suffices(places, moves):
            return places, moves
        return self._nodes_of(places)

    def _still_holds(self, moves: list[Move]) -> bool:
        """After the books have changed: each pod may move, and its new node has the room."""
        cache, request, view = self._cache, self._request, WhatIf(self._cache)
        self._movable.forget()
        for record, name in (each for move in moves for each in move.places.items()):
            info, need = cache.nodes.by_name.get(name), footprint(record.requests)
            if not (cache.ledger.has(record) and self._movable.with_pod(record) and info):
                return False
            is_open = info.bit & cache.allowed_nodes(record)
            if not (is_open and takes(view, info, record, need, at_once=True)):
                return False
            view.place(record, name, need)
        return self._is_current() and not (
            view.lacking(request.asked) or broken_mins(request, view)
        )

    def _nodes_of(self, places: Places) -> NodeSet:
        return self._cache.nodes.named(list(places.values())[:1])

    def _safe_nodes(self) -> NodeSet:
        """Not where a released pod that has no node would take what is cleared."""
        cache, unsafe = self._cache, out_of_bounds(self._request)
        for record in cache.unplaced:
            if not (record.has_a_node or record.is_terminating or record.pod.blocked_elsewhere):
                large = cache.nodes.large_enough(footprint(record.requests))
                unsafe |= cache.allowed_nodes(record) & large
        return ~unsafe

    def _to_clear(
        self, view: WhatIf, info: NodeInfo, need: Amounts, *, placed: bool = False
    ) -> list[Workload] | None:
        """Who must move for the node to have that room. `placed`: the view has it taken already."""
        free = view.free_on(info)
        gaps = {r: (0 if placed else n) - free.get(r, 0) for r, n in need.items() if n}
        if not (gaps := {resource: gap for resource, gap in gaps.items() if gap > 0}):
            return []
        there = (record for record in info.pods if record not in view.gone)
        options = dict.fromkeys(filter(None, map(self._movable.with_pod, there)))
        # A member that is leaving the node may be all that its gang has there.
        freed = {pods: Load(pods).nodes.get(info.name, NOTHING) for pods in options}
        chosen, left = [], dict(gaps)
        for pods in sorted(freed, key=lambda each: (len(each), -weight(freed[each], gaps))):
            helps = any(freed[pods].get(resource) for resource, gap in left.items() if gap > 0)
            if helps and self._movable.is_within_budgets(pods):
                chosen.append(pods)
                add_to(left, freed[pods], -1)
        if any(gap > 0 for gap in left.values()):
            return None
        for pods in list(chosen):
            if all(left[resource] + freed[pods].get(resource, 0) <= 0 for resource in gaps):
                chosen.remove(pods)
                add_to(left, freed[pods])
        return chosen

    def _cost_of(self, movers: list[Workload]) -> _Cost:
        now, pods = self._cache.now, [record.pod for each in movers for record in each]
        return len(pods), sum(now - (pod.since or now) for pod in pods if pod.is_job)

    def _size_of(self, pods: Workload) -> int:
        return sum(weight(record.requests, self._request.on_nodes[0].need) for record in pods)

    def _cheapest_first(self, pod_set: PodSet, among: NodeSet) -> list[NodeInfo]:
        costs = self._costs[pod_set.pods[0]]
        is_few = among >= 0 and among.bit_count() < len(costs)
        infos = filter(costs.__contains__, self._cache.nodes.each(among)) if is_few else costs
        return sorted((info for info in infos if info.bit & among), key=costs.__getitem__)

    def _domains(self, group: Group, among: NodeSet) -> Iterator[NodeSet]:
        assert group.topology is not None
        first, ranked = group.pod_sets[0], []
        for domain in self._cache.nodes.domains(group.topology.label).values():
            if infos := self._cheapest_first(first, domain & among)[: len(first.pods)]:
                ranked.append((sum(self._costs[first.pods[0]][i][0] for i in infos), domain))
        return (domain for _, domain in sorted(ranked))

    def _fill(self, view: WhatIf, part: Request, among: NodeSet) -> Places | None:
        places: Places = {}
        for pod_set in part.on_nodes:
            pods = pod_set.pods[::-1]
            for info in self._cheapest_first(pod_set, among):
                while pods and self._to_clear(view, info, pod_set.need) is not None:
                    view.place(pods[-1], info.name, pod_set.need)
                    places[pods.pop()] = info.name
                    if part.minds_peers:
                        # Such pods most often keep each other off a node.
                        break
                if not pods:
                    break
        part.unplace(view, places)
        return places if len(places) == sum(len(each.pods) for each in part.on_nodes) else None

    def _new_nodes(self, view: WhatIf, pods: Workload, among: NodeSet) -> Move | None:
        """In the flavors that they have. They are put there in the view."""
        cache, (request,) = self._cache, requests_of(self._cache, pods)
        within = among & ~(out_of_bounds(request) | cache.nodes.named(r.pod.node for r in pods))
        for flavor in {flavor for record in pods for flavor in record.flavors}:
            within &= cache.flavors.nodes_of(flavor)
        within &= ~cache.window_nodes.closed_to_its_replacement(pods[0])
        if (places := place(request, view, at_once=True, within=within)) is None:
            return None
        request.place(view, places)
        return Move(pods[0].pod.owner_key or "", places)

    def _suffices(self, places: Places, moves: list[Move]) -> bool:
        """By every rule of the scheduler's, with the moved pods on their new nodes."""
        view = WhatIf(self._cache)
        view.remove(Load(record for move in moves for record in move.places))
        for move in moves:
            for record, node in move.places.items():
                view.place(record, node, footprint(record.requests))
        return all_fit(self._request, view, places, at_once=False)
