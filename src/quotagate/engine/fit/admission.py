"""When a workload is admitted. Every decision and every wait message comes from here.

It is admitted when, for one choice of flavors:

1. no policy has stopped its quota;
2. its non-preemptible pods fit within min, and its member stays within the member max;
3. there is room under its quota's max, each ancestor's, and the capacity;
4. each pod has a node that `filters` allows, or an autoscaler has headroom to add one, or it is one
   pod that no quota limits and that can be left to the scheduler with no exclusion;
5. it stays within its quota's share, unless leftovers are lent.

Room must be free both now and once terminating pods have gone and nominated ones have started.
"""

from collections.abc import Container, Iterable

from quotagate.engine.cache.claims import sharing
from quotagate.engine.cache.nodes import fits
from quotagate.engine.cache.pods import Workload
from quotagate.engine.cache.reservations import Overlay
from quotagate.engine.fit import quota
from quotagate.engine.fit.commitments import too_long
from quotagate.engine.fit.domains import Places, most_placed
from quotagate.engine.fit.exclusions import needed_exclusion
from quotagate.engine.fit.growth import could_grow, growth_serves, in_each_domain
from quotagate.engine.fit.landings import last_landing
from quotagate.engine.fit.nodes import all_fit, could_ever_place, place, place_some
from quotagate.engine.fit.pins import pinned
from quotagate.engine.fit.pod_sets import EVERYWHERE
from quotagate.engine.fit.request import Request, requests_of
from quotagate.engine.fit.verdict import (
    Assignment,
    Blocked,
    Entitlement,
    NodeGain,
    NodeRoom,
    Signal,
    Threshold,
    Verdict,
)
from quotagate.engine.fit.whatif import Load, WhatIf
from quotagate.engine.model.decisions import Limit, Reason, Wait
from quotagate.engine.model.wording import named, named_pod


def fit(
    workload: Workload,
    view: WhatIf,
    *,
    for_loans: Overlay | None = None,
    may_grow: bool = True,
    keeps_flavors: bool = False,
    out_of_stock: Container[str] = (),
) -> Verdict:
    """`for_loans` is more room that is held, but only against a workload beyond its share.

    `out_of_stock` names the flavors that it does not ask nodes of, if it accepts others.
    """
    requests = requests_of(view.cache, workload)
    if keeps_flavors:
        requests = [each for each in requests if each.has_its_flavors] or requests
    if len(requests) == 1 and not view.cache.flavors.by_name:
        return _fit(requests[0], view, for_loans, may_grow)
    verdicts = [_fit(request, view, for_loans, may_grow) for request in requests]
    for number, (request, verdict) in enumerate(zip(requests, verdicts, strict=True)):
        if isinstance(verdict, Assignment) and verdict.for_growth and request.flavors:
            has_others = sum(map(_is_possible, verdicts)) > 1
            outcome = pinned(verdict, out_of_stock, has_others=has_others)
            if isinstance(outcome, str):
                blocked = _fit(request, view, for_loans, may_grow=False)
                assert isinstance(blocked, Blocked)
                verdicts[number] = blocked._replace(no_growth=outcome)
            else:
                verdicts[number] = outcome
    best, *rest = sorted(verdicts, key=_preference) if verdicts[1:] else verdicts
    if isinstance(best, Assignment):
        return best
    return best._replace(others=tuple(each for each in rest if isinstance(each, Blocked)))


def _is_possible(verdict: Verdict) -> bool:
    return isinstance(verdict, Assignment) or verdict.reason is not Reason.NEVER_FITS


def _fit(request: Request, view: WhatIf, for_loans: Overlay | None, may_grow: bool) -> Verdict:
    cache, entitlement = request.cache, quota.entitlement_of(request, view)
    is_loan, signals = bool(entitlement.beyond_share), _claim_signals(request)
    claims, check_nodes = cache.claims, cache.policy.check_nodes
    if signals and (held := claims.held_for_another(request.workload, check_nodes=check_nodes)):
        claim, user = named("ResourceClaim", held[0].key), named_pod(held[1].pod)
        wait = Wait(Reason.QUEUED, ("it shares ", claim, " with ", user, ", which is next"))
        return Blocked(request, entitlement, view, wait.reason, signals, wait=wait)
    is_held = for_loans is not None and bool(for_loans.levels or for_loans.nodes)
    meanwhile = quota.borrows_meanwhile(request) if is_held and not is_loan else ()
    borrows = is_loan or bool(meanwhile)
    if for_loans is not None and is_held and borrows:
        view = view.under(for_loans)
        signals += (Signal(request.quota), *meanwhile) if meanwhile else ()
    has_terms = cache.tree.terms and not request.released
    if has_terms and (stop := quota.stopped(request, view) or too_long(request, view)):
        wait, thresholds = stop
        return Blocked(request, entitlement, view, wait.reason, thresholds + signals, wait=wait)
    as_borrower = borrows and for_loans is cache.reservations.against_borrowers
    found = _by_quota(request, entitlement, view, as_borrower)
    verdict = found or _on_nodes(request, entitlement, view, as_borrower, may_grow)
    return verdict if isinstance(verdict, Assignment) else _or_never(verdict, signals)


def _claim_signals(request: Request) -> tuple[Threshold, ...]:
    if not request.cache.claims:
        return ()
    pods = request.workload
    return tuple(Signal(sharing(r, claim)) for r in pods for claim in r.pod.shared_claims)


def _by_quota(
    request: Request, entitlement: Entitlement, view: WhatIf, as_borrower: bool
) -> Blocked | None:
    """Rules 2, 3 and 5."""
    cache, borrowed = request.cache, entitlement.beyond_share

    def blocked(reason: Reason, broken: quota.Broken) -> Blocked:
        return Blocked(request, entitlement, view, reason, broken[1], broken[0])

    has_members = cache.tree.terms and not request.released
    if has_members and (broken := quota.broken_member_max(request, view)):
        return blocked(Reason.MEMBER_AT_MAX, broken)
    if request.pinned and (broken := quota.broken_mins(request, view)):
        return blocked(Reason.NON_PREEMPTIBLE_OVER_MIN, broken)
    if broken := quota.broken_levels(request.asked, view, borrowed, as_borrower=as_borrower):
        return blocked(_reason_of(broken[0], request, is_loan=bool(borrowed)), broken)
    if borrowed and not (cache.policy.lends_leftovers or request.released):
        nomination = request.first.nomination
        takes_over_room = any(record.placeholder and not record.nomination for record in view.gone)
        if not (takes_over_room or (nomination and nomination.has_evicted)):
            return blocked(Reason.OVER_SHARE, ((), ()))
    return None


def _reason_of(limits: tuple[Limit, ...], request: Request, *, is_loan: bool) -> Reason:
    if all(limit.taken - limit.held + limit.asked <= limit.limit for limit in limits):
        return Reason.ROOM_HELD
    if any(account.quota == limits[0].quota for account in request.needs):
        return Reason.AT_MAX
    return Reason.OVER_SHARE if is_loan else Reason.NO_ROOM


def _on_nodes(
    request: Request, entitlement: Entitlement, view: WhatIf, as_borrower: bool, may_grow: bool
) -> Verdict:
    """Rule 4."""
    if (places := _places(request, view)) is not None:
        return Assignment(request, entitlement, view, places)
    # A daemon is made for one node.
    may_grow, until = may_grow and not request.first.pod.daemon, None
    if may_grow and (found := _beside_growth(request, view)):
        return Assignment(found[0], entitlement, view, found[1], for_growth=True)
    if may_grow and _needs_no_node(request) and not (until := needed_exclusion(request, view)):
        return Assignment(request, entitlement, view, {}, for_growth=True)
    thresholds = (*_node_thresholds(request, view, as_borrower), *filter(None, [until]))
    return Blocked(request, entitlement, view, Reason.NO_NODE, thresholds)


def _or_never(blocked: Blocked, signals: tuple[Threshold, ...]) -> Blocked:
    request = blocked.request
    for_domain = _domain_signals(request)
    # The nodes of a window come back when it closes.
    is_for_now = request.cache.window_nodes and request.cache.window_nodes.against(request.first)
    if (limits := quota.outsized(request)) or not (is_for_now or _could_ever_place(request)):
        return blocked._replace(reason=Reason.NEVER_FITS, thresholds=for_domain, limits=limits)
    signals += for_domain
    return blocked._replace(thresholds=(*blocked.thresholds, *signals)) if signals else blocked


def fits_later(request: Request, view: WhatIf, places: Places) -> bool:
    """Whether its room will be there, on these nodes. A nomination is made and kept by this."""
    if quota.broken_mins(request, view) or view.lacking(request.asked):
        return False
    return all_fit(request, view, places, at_once=False)


def _preference(verdict: Verdict) -> tuple[int, bool, bool, bool]:
    """Free within min, free to borrow, a new node, and then what could be reclaimed.

    In each case, one flavor for a whole gang comes first.
    """
    if isinstance(verdict, Assignment):
        kind = int(verdict.for_growth)
    else:
        # A quota that is too small says more than nodes that are, since an admin can change it.
        never = 2 if verdict.limits else 3
        kind = 2 + {Reason.AT_MAX: 1, Reason.NEVER_FITS: never}.get(verdict.reason, 0)
    entitlement, is_mixed = verdict.entitlement, verdict.request.is_mixed
    return kind, is_mixed, not entitlement.flavor_mins, bool(entitlement.beyond_share)


def _places(request: Request, view: WhatIf) -> Places | None:
    """The nodes that are held for it, if they will do; else any that will."""
    if request.first.pod.node is not None:
        return {} if _may_name_its_node(request, view) else None
    nomination = request.first.nomination
    held = nomination.places if nomination else {}
    if nomination and all_fit(request, view, held, at_once=True):
        return held
    if reserved := [each.slot.node for each in view.gone if each.is_for_a_move and each.slot]:
        within = request.cache.nodes.named(reserved)
        if places := place(request, view, at_once=True, within=within):
            return places
    if nomination is None or nomination.is_planned:
        return place(request, view, at_once=True)
    # It gives up room that is sure to come for no node that is held, or that it could lose.
    cache = request.cache
    gathered = cache.nodes.named(cache.reservations.against_borrowers.nodes)
    within = ~gathered | cache.nodes.named(held.values())
    places = place(request, view, at_once=True, within=within)
    is_contested = places and nomination.has_evicted and last_landing(cache, places.values())
    return None if is_contested else places


def _may_name_its_node(request: Request, view: WhatIf) -> bool:
    """Whether it fits there is between it and the kubelet, unless others have a stake."""
    cache, (pod_set,) = request.cache, request.pod_sets
    info = cache.nodes.by_name.get(request.first.pod.node or "")
    if info is None or info.node is None:
        # Nothing tells which flavor it would take, or whether it would be in its pool.
        return not (pod_set.choices or cache.tree.pool_of(request.quota))
    if not pod_set.nodes:
        return False
    is_held = any(record.nomination or record.placeholder for record in info.pods)
    is_held = is_held or any(info.name in hold.nodes for hold in view.holds)
    return not is_held or view.has_room(info, pod_set.need, at_once=False)


def _needs_no_node(request: Request) -> bool:
    """With no quota at stake, an autoscaler should see it even if no capacity is declared.

    Not the minimum of a gang: where no node comes, it would start in part.
    """
    if request.needs or request.released or len(request.workload) > 1 or request.needs_a_domain:
        return False
    return request.gang is None or not any(request.gang.lacking().values())


def _beside_growth(request: Request, view: WhatIf) -> tuple[Request, Places] | None:
    """Nodes for some of its pods, where an autoscaler can add the rest: as few as can be."""
    cache = request.cache
    if not (cache.policy.capacity or cache.flavors.by_name or cache.tree.pools or cache.groups.all):
        return None
    ways = ((each, place_some(each, view, True, EVERYWHERE)) for each in _ways_to_grow(request))
    return max((w for w in ways if growth_serves(*w)), key=lambda w: len(w[1]), default=None)


def _ways_to_grow(request: Request) -> Iterable[Request]:
    return in_each_domain(request) if request.needs_a_domain else (request,)


def _could_ever_place(request: Request) -> bool:
    if could_ever_place(request):
        return True
    for each in _ways_to_grow(request):
        counts = ((s, most_placed(each, s, EVERYWHERE, len(s.pods))) for s in each.on_nodes)
        placed = {record for pod_set, count in counts for record in pod_set.pods[:count]}
        if growth_serves(each, placed, ever=True):
            return True
    return False


def _domain_signals(request: Request) -> tuple[Threshold, ...]:
    """Once the pods that settled its domain have gone, it may choose another."""
    if not request.settled:
        return ()
    return (Signal(request.gang or request.cache.domain_mates.key_of(request.first)),)


def _node_thresholds(request: Request, view: WhatIf, as_borrower: bool) -> tuple[Threshold, ...]:
    cache = request.cache
    thresholds: list[Threshold] = []
    for pod_set in request.on_nodes:
        # Room that is held for itself is hidden from the books, and new nodes can add to it.
        pods = 1 if view.gone or could_grow(request, pod_set) else len(pod_set.pods)
        room = NodeRoom(pod_set.nodes, frozenset(pod_set.need.items()), as_borrower, pods)
        # The room may be in several domains, or be held against this workload.
        thresholds.append(NodeGain(room.nodes, room.need) if room.is_crossed(cache) else room)
    if request.minds_peers:
        for record in request.workload:
            thresholds += map(Signal, cache.peers.subjects(record.pod))
    if minds_cards := any(cache.cards.concerns(record.pod) for record in request.workload):
        # A card that is kept for a larger part is open to it once that has landed.
        thresholds.append(Signal(cache.reservations))
    if held := Load(view.gone).nodes:
        if minds_cards:
            # Its node's total may have room already, while a pod that is leaving is on its card.
            thresholds.append(NodeGain(cache.nodes.named(held), frozenset()))
        infos = cache.nodes.each(cache.nodes.named(held))
        busy = [info for info in infos if not fits(held[info.name], info.now)]
        # Any busy node will do to sleep on. The middle one halves what is left, in either order.
        thresholds += [NodeGain(info.bit, frozenset()) for info in busy[len(busy) // 2 :][:1]]
    return tuple(thresholds)
