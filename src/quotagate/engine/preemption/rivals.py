"""A released pod cannot be gated again, so one that has no node could take the cleared room."""

from collections.abc import Iterator

from quotagate.engine.cache.nodes import NodeSet, fits, footprint
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.fit.nodes import place
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.amounts import total
from quotagate.engine.preemption.planner import Draft
from quotagate.engine.preemption.victims import VictimSet
from quotagate.engine.queue.backoff import BackoffTable


def stop_rivals(request: Request, chosen: VictimSet, backoff: BackoffTable) -> bool:
    """Makes each a victim too. False if one would still take the room."""
    taken, rivals = [], list(_rivals(request, chosen, backoff))
    for rival in rivals:
        for whole in (False, True):
            if victim := chosen.take_anew((rival,), whole=whole):
                if chosen.is_permitted():
                    taken.append(victim)
                    break
                chosen.drop(victim)
        # Between two released pods with a right to the room, either may be the first. Not
        # so if the room would only go back to the quota that it is taken from.
        losers = {r.quota for v in chosen.victims if not v.candidate.own for r in v.records}
        if rival not in chosen.victim_of and (rival.quota in losers or not request.released):
            chosen.obstacles.rivals = [rival, *rivals]
            return False
    chosen.spare([victim for victim in chosen.victims if taken and victim not in taken])
    return True


def detours(request: Request, view: WhatIf, draft: Draft, within: NodeSet) -> Iterator[Draft]:
    """The same victims, with the workload on other nodes than those where they make room."""
    freed = Load((r for victim in draft.victims for r in victim.records), held_nodes=False)
    (view := view.under()).remove(freed)
    places = draft.places
    while contested := request.cache.nodes.named(freed.nodes.keys() & places.values()) & within:
        within &= ~contested
        if places := place(request, view.under(), at_once=False, within=within) or {}:
            yield Draft(places, draft.victims)


def _rivals(request: Request, chosen: VictimSet, backoff: BackoffTable) -> Iterator[PodRecord]:
    cache, view = request.cache, chosen.view
    waiting = [
        (record, footprint(record.pod.requests), cache.allowed_nodes(record))
        for record in (cache.unplaced if view.placed else ())
        if not record.slot or record in view.gone
        if not (record.is_leaving or record.pod.blocked_elsewhere)
        and record not in request.amounts
        and record not in chosen.victim_of
        and record not in backoff.entries
    ]
    for info in cache.nodes.each(cache.nodes.named(view.placed.values()) if waiting else 0):
        # To the scheduler, room that is held for other plans is free too.
        held = (r for r in info.pods if r.slot and not r.slot.now and r not in view.gone)
        left = view.free_on(info)
        cleared = total([left, view.placed_on(info.name), *Load(held).nodes.values()])
        rivals = [r for r in waiting if r[2] & info.bit and fits(r[1], cleared)]
        taken = total(need for _, need, _ in rivals)
        if short := [name for name, amount in taken.items() if amount > left.get(name, 0)]:
            chosen.also_lacks(short)
            yield from (record for record, _, _ in rivals)
