"""What a workload's run-time limit commits it to: hours of a budget, and room during a window."""

from collections.abc import Iterator

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Signal, Threshold
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.decisions import Reason, Wait
from quotagate.engine.model.fractions import scaled
from quotagate.engine.model.terms import ComingWindow

# What `_held_at` gave, by its time and root.
_Held = dict[tuple[float, Account], dict[Account, Amount]]


def too_long(request: Request, view: WhatIf) -> tuple[Wait, tuple[Threshold, ...]] | None:
    """Why it does not start although it may have room, and what to sleep on."""
    cache = request.cache
    if not (limit := cache.times.run_time_of(request.first)) or request.first.calls_in_loans:
        return None
    if request.first.pod.max_run_time:
        for quota in request.quota.path:
            if wait := _beyond_budget(request, view, quota, limit):
                return wait, (Signal(quota),)
    path = request.quota.path
    # Many teams' windows open at the same time.
    held: _Held = {}
    for quota, coming in cache.tree.windows_opening(before=cache.now + limit):
        is_a_sibling = quota.parent is path[-1] and quota not in path
        is_ahead = is_a_sibling and cache.now < coming.opens_at
        if is_ahead and _lacks_room_then(request, quota, coming, held):
            return _reaches_into(quota, coming), (Signal(path[-1]),)
    return None


def _beyond_budget(request: Request, view: WhatIf, quota: Quota, limit: float) -> Wait | None:
    if (allowance := quota.terms.allowance) is None:
        return None
    for resource, left in allowance.left.items():
        asked = sum(amounts.get(resource, 0) for amounts in request.amounts.values())
        account = quota.accounts.get(resource)
        borrows = account is not None and view.usage_in_the_end(account) + asked > account.min
        is_bound = asked and (borrows or not allowance.only_borrowing)
        if is_bound and asked * limit + _committed(request, quota, resource) > left:
            return allowance.wait
    return None


def _committed(request: Request, quota: Quota, resource: str) -> float:
    """By the pods under that quota that state a limit, be they running or about to."""
    cache = request.cache
    return sum(
        record.amounts.get(resource, 0) * max(ends_at - cache.now, 0)
        for ends_at, record in _limited(cache, request)
        if record.pod.max_run_time and quota in record.quota.path
    )


def _limited(cache: Cache, request: Request) -> Iterator[tuple[float, PodRecord]]:
    yield from ((ends_at, record) for ends_at, _, record in cache.limited)
    nominated = (r for _, _, each in cache.reservations.nominations for r in each.workload)
    for record in dict.fromkeys((*cache.unplaced, *nominated)):
        is_another = record not in request.amounts and not record.is_terminating
        if is_another and (limit := cache.times.run_time_of(record)):
            yield cache.now + limit, record


def _lacks_room_then(request: Request, quota: Quota, coming: ComingWindow, known: _Held) -> bool:
    """Work with no limit may only borrow until then, so it does not count."""
    for resource, amount in coming.min.items():
        theirs = quota.accounts.get(resource)
        if theirs is None or (root := theirs.parent) is None or not request.asked.get(root):
            continue
        own = next(level for level in request.asked if level.parent is root)
        left, asked = max(root.limit - amount, 0), request.asked[root]
        its_min = min(own.min, scaled(left, own.min, root.children_min - theirs.min or 1))
        if (key := (coming.opens_at, root)) not in known:
            known[key] = _held_at(request, *key)
        held = known[key]
        in_all = sum(held.values()) - held.get(theirs, 0)
        if held.get(own, 0) + asked > its_min and in_all + asked > left:
            return True
    return False


def _held_at(request: Request, time: float, root: Account) -> dict[Account, Amount]:
    """By each quota at the top of that tree: what pods whose limit is not over then hold."""
    held: dict[Account, Amount] = {}
    for ends_at, record in _limited(request.cache, request):
        account = record.quota.accounts.get(root.resource)
        if ends_at > time and account and account.levels[-1] is root:
            top = account.levels[-2]
            held[top] = held.get(top, 0) + record.amounts.get(root.resource, 0)
    return held


def _reaches_into(quota: Quota, coming: ComingWindow) -> Wait:
    text = (
        f"its run-time limit reaches into a window of quota {quota.name}, which opens at "
        f"{coming.date} and would evict it"
    )
    advice = "state a limit that ends by then, or wait until the window has closed"
    return Wait(Reason.WINDOW_AHEAD, text, advice=advice)
