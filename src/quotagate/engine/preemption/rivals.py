"""A released pod cannot be gated again, so one that has no node could take the cleared room.

It becomes a victim too if the rules allow that. Otherwise the search keeps off its nodes.
"""

from collections.abc import Iterator

from quotagate.engine.cache.nodes import NodeInfo, NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.shares import runtime
from quotagate.engine.fit.exclusions import nodes_that_repel
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import Amounts, total
from quotagate.engine.preemption.rules import can_be_evicted
from quotagate.engine.preemption.victims import Victim, VictimSet
from quotagate.engine.queue.backoff import BackoffTable


def stop_rivals(request: Request, chosen: VictimSet, backoff: BackoffTable) -> PodRecord | None:
    """Makes each a victim too. Returns one that would still take the room, if any."""
    taken: list[Victim] = []
    while True:
        before = len(taken)
        for rival in dict.fromkeys(_rivals(request, chosen, backoff)):
            taken += filter(None, [_take(rival, chosen)])
            # Between two released pods with a right to the room, either may be the first. Not
            # so if the room would only go back to the quota that it is taken from.
            losers = {r.quota for v in chosen.victims if not v.candidate.own for r in v.records}
            is_equal = request.released and rival.quota not in losers
            if rival not in chosen.victim_of and not (is_equal and _has_a_right(rival, request)):
                return rival
        if len(taken) == before:
            return None
        # A victim that is spared, and has no node, is a rival in the next round.
        chosen.spare([victim for victim in chosen.victims if victim not in taken])


def _has_a_right(rival: PodRecord, request: Request) -> bool:
    """No reclaim could take the room from it afterwards."""
    if rival.quota in request.quotas or not can_be_evicted(request.cache, rival):
        return True
    charged = (account for r, account in rival.quota.accounts.items() if rival.amounts.get(r))
    plain = (account for account in charged if account.resource not in request.cache.tree.flavored)
    return all(account.used <= runtime(account) for account in plain)


def _take(rival: PodRecord, chosen: VictimSet) -> Victim | None:
    for whole in (False, True):
        if victim := chosen.take_anew((rival,), whole=whole):
            # What goes with it may include a pod that the preemptor must be near.
            if chosen.is_permitted() and chosen.suffices():
                return victim
            chosen.drop(victim)
    return None


def _rivals(request: Request, chosen: VictimSet, backoff: BackoffTable) -> Iterator[PodRecord]:
    cache, view = request.cache, chosen.view
    if not (view.placed and cache.unplaced):
        return
    waiting = [
        (record, footprint(record.requests), _nodes_open_to(record, chosen))
        for record in cache.unplaced
        if _seeks_a_node(record, view, backoff)
        if record not in request.amounts and record not in chosen.victim_of
    ]
    for info in cache.nodes.each(cache.nodes.named(view.placed.values()) if waiting else 0):
        left, cleared = view.free_on(info), _free_to_the_scheduler(view, info)
        rivals = [r for r in waiting if r[2] & info.bit and fits(r[1], cleared)]
        taken = total(need for _, need, _ in rivals)
        if short := [name for name, amount in taken.items() if amount > left.get(name, 0)]:
            chosen.also_lacks(short)
            yield from (record for record, _, _ in rivals)
    if not request.minds_peers:
        return
    for record, need, open_to in waiting:
        repelling = cache.nodes.each(open_to & nodes_that_repel(cache, record.pod, view.placed))
        if any(fits(need, _free_to_the_scheduler(view, info)) for info in repelling):
            yield record


def _free_to_the_scheduler(view: WhatIf, info: NodeInfo) -> Amounts:
    """Once the victims have gone. It knows nothing of held room."""
    held = (r for r in info.pods if r.slot and not r.slot.now and r not in view.gone)
    return total([view.free_on(info), view.placed_on(info.name), *Load(held).nodes.values()])


def _seeks_a_node(record: PodRecord, view: WhatIf, backoff: BackoffTable) -> bool:
    """One that waits for room on one node takes any other that comes free first."""
    if record.slot and record.slot.now and record not in view.gone:
        return False
    return not (record.is_terminating or record.pod.blocked_elsewhere or record in backoff.entries)


def _nodes_open_to(record: PodRecord, chosen: VictimSet) -> NodeSet:
    """But for the one where the view counts it, unless it would lose that with its partner."""
    cache, peers = chosen.view.cache, record.pod.placement.peers
    allowed, terms = cache.allowed_nodes(record), peers.affinity if peers else ()
    if record.slot is None or record in chosen.view.gone:
        return allowed
    if any(term.has(r.pod.namespace, r.pod.labels) for term in terms for r in chosen.victim_of):
        return allowed
    return allowed & ~cache.nodes.named([record.slot.node])
