"""The nodes in order of what it would cost to clear one, with no look at each for every search.

To all preemptors under one ancestor, the victims outside their own branch look alike. So they share
one survey for a cycle, and each looks afresh only at the nodes of its own branch.
"""

import heapq
from collections.abc import Hashable, Iterable

from quotagate.engine.cache.nodes import NodeInfo, NodeSet
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.preemption.candidates import Candidates
from quotagate.engine.preemption.search import Pausable
from quotagate.engine.preemption.survey import Entry, estimate, survey

# With no more nodes than this, a survey of its own costs less than sharing one.
_FEW_NODES = 32
# A branch is the largest subtree around the preemptor that has no more quotas than this.
_SMALL_BRANCH = 32

SharedSurveys = dict[Hashable, list[Entry]]


class Ranking:
    def __init__(self, view: WhatIf, candidates: Candidates, need: Amounts) -> None:
        self._view, self._candidates, self._need = view, candidates, need
        self._heap: list[Entry] = []
        # The shared survey, the nodes that have been taken over, and the last entry that was.
        self._shared: list[Entry] = []
        self._seen: NodeSet = 0
        self._depth = 0
        self._last: Entry | None = None
        self._afar = candidates
        # It has made its survey itself, so it is as new as the search.
        self.is_fresh = True

    def make(
        self,
        request: Request,
        among: NodeSet,
        infos: Iterable[NodeInfo],
        shared: SharedSurveys | None,
    ) -> Pausable[None]:
        """`infos` are those among the nodes that it could clear at all."""
        cache, view, candidates = request.cache, self._view, self._candidates
        is_few = among.bit_count() <= _FEW_NODES
        if shared is None or is_few or not _looks_like_others(request, view):
            self._heap = yield from survey(view, candidates, _each(infos), self._need)
            return
        branch = _branch_of(request.quota)
        owing = filter(candidates.debtors.may_have_some, branch.subtree())
        pods = (r for quota in owing for r in cache.ledger.of_quota(quota.name))
        self._seen = among & cache.nodes.named(r.slot.node for r in pods if r.slot)
        self._heap = yield from survey(
            view, candidates, _each(cache.nodes.each(self._seen)), self._need
        )
        self._afar = candidates.from_outside(branch)
        key = (among, frozenset(self._need.items()), *self._afar.likeness)
        self.is_fresh = key not in shared
        if self.is_fresh:
            everywhere = _each(cache.nodes.each(among))
            shared[key] = yield from survey(view, self._afar, everywhere, self._need)
        self._shared = shared[key]
        self._take_over_more()

    def first(self) -> Entry | None:
        while self._last and not (self._heap and self._heap[0] <= self._last):
            self._take_over_more()
        return self._heap[0] if self._heap else None

    def pop(self) -> Entry:
        return heapq.heappop(self._heap)

    def push(self, entry: Entry) -> None:
        heapq.heappush(self._heap, entry)

    def _take_over_more(self) -> None:
        """Earlier plans have used up some of the cheapest, so each is estimated again."""
        nodes, shared = self._view.cache.nodes, self._shared
        current: list[Entry] = []
        self._depth = 2 * self._depth + 1
        while shared and len(current) < self._depth:
            was, bit = heapq.heappop(shared)
            cost = estimate(self._view, self._afar, list(nodes.each(bit)), self._need)
            if cost is not None and shared and cost > was and (cost, bit) > shared[0]:
                heapq.heappush(shared, (cost, bit))
            elif cost is not None:
                current.append((cost, bit))
        self._last = current[-1] if shared else None
        for entry in current:
            heapq.heappush(shared, entry)
            if not entry[1] & self._seen:
                self._seen |= entry[1]
                self.push(entry)


def _each(infos: Iterable[NodeInfo]) -> Iterable[tuple[NodeSet, list[NodeInfo]]]:
    return ((info.bit, [info]) for info in infos)


def _looks_like_others(request: Request, view: WhatIf) -> bool:
    """Its view is not yet changed by victims or pods of its own, and pools do not set it apart."""
    is_plain = len(request.quotas) == 1 and request.quota.parent and not request.cache.tree.pools
    return bool(is_plain) and not (view.nodes or request.first.placeholder)


def _branch_of(quota: Quota) -> Quota:
    while (parent := quota.parent) and parent.parent and _is_small(parent):
        quota = parent
    return quota


def _is_small(top: Quota) -> bool:
    quotas = [top]
    for quota in quotas:
        if len(quotas) + len(quota.children) > _SMALL_BRANCH:
            return False
        quotas.extend(quota.children)
    return True
