"""Who may evict whom. The search proposes victims, and only this file says yes or no.

A workload that does not fit may evict a pod if:

1. the pod can be evicted at all (`can_be_evicted`);
2. it has a right to a resource that it lacks (`rights_of`), and the pod's quota owes that resource
   even with the other victims gone (`owes`); or its min covers the devices that it asks for, and
   the pod holds none and no min covers it; or the pod is of its own quota and of lower priority;
3. it would not be borrowing something that the pod has a right to (`standoff`);
4. it has not won room and lost it before, or else it outranks the pod's own win (`outranks`).

Rule 4 is why evictions stop: docs/reclaim.md has the argument.
"""

import math
from collections.abc import Collection, Iterator
from itertools import takewhile
from typing import NamedTuple

from quotagate.engine.cache.accounts import Account, ByAccount
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.pods import PodRecord, State
from quotagate.engine.cache.shares import floor, runtime
from quotagate.engine.cache.wins import Rank, Tier
from quotagate.engine.fit.request import Request
from quotagate.engine.fit.verdict import Entitlement
from quotagate.engine.fit.whatif import WhatIf
from quotagate.engine.model.amounts import is_device


class Rights(NamedTuple):
    # Resources that it takes back from quotas above their share, and from those above their min.
    by_share: frozenset[str] = frozenset()
    by_min: frozenset[str] = frozenset()
    # Pods of its own quota may be evicted if their priority is below this.
    displaces_below: float = -math.inf
    # Whether enough of those must be evicted to bring it within its share.
    must_reach_share: bool = False
    # Whether the search tries quotas above their share before those that are only above their min.
    share_first: bool = True
    # Its min covers its devices, so no pod keeps it from them by holding cores, memory or a port.
    for_devices: bool = False

    @property
    def displaces(self) -> bool:
        return self.displaces_below > -math.inf


def can_be_evicted(cache: Cache, record: PodRecord, *, is_uncovered: bool = False) -> bool:
    """A non-preemptible pod stays, unless its min does not cover what it is in the way with."""
    return (
        (record.pod.preemptible or is_uncovered)
        and not record.pod.critical
        and record.admitted_at is not None
        and record.state <= State.BOUND
        and record.is_managed
        and not record.quota.outside
        and record not in cache.reservations
    )


def tier_of(request: Request, entitlement: Entitlement) -> Tier:
    """Devices are what is scarce. For a workload that asks for none, any one resource will do."""
    if entitlement.flavor_mins:
        return Tier.FLAVOR_MIN
    if not entitlement.beyond_min:
        return Tier.MIN
    flavored = request.cache.tree.flavored
    plain = [account for account in request.needs if account.resource not in flavored]
    devices = [account for account in plain if is_device(account.resource)]

    def covers_scarce(beyond: ByAccount) -> bool:
        return beyond.keys().isdisjoint(devices) if devices else len(beyond) < len(plain)

    if covers_scarce(entitlement.beyond_min) and (devices or not entitlement.beyond_share):
        return Tier.SCARCE_MIN
    if not entitlement.beyond_share:
        return Tier.SHARE
    return Tier.SCARCE_SHARE if covers_scarce(entitlement.beyond_share) else Tier.NONE


def rights_of(request: Request, entitlement: Entitlement, view: WhatIf) -> list[Rights]:
    """In the order in which to try them: its own quota's pods are the last to be evicted."""
    policy, workload = request.cache.policy, request.workload
    reclaims = policy.reclaim != "off" and policy.enforce_runtime and not policy.guarantee_usage
    displaces, lowest = policy.displace, math.inf
    for record in workload:
        if record.pod.blocked_elsewhere or record.quota.outside:
            return []
        reclaims = reclaims and not record.quota.is_unsettled
        displaces = displaces and record.pod.may_displace
        lowest = min((lowest, *record.quota.priorities))
    tier, rights = tier_of(request, entitlement), []
    if reclaims and tier < Tier.NONE and (policy.lends_leftovers or not entitlement.beyond_share):
        within_min = _within(request, view, entitlement, of_min=True)
        of_min = policy.reclaim == "min"
        by_share = within_min if of_min else _within(request, view, entitlement, of_min=False)
        if by_share and not (of_min and tier > Tier.SCARCE_MIN and _asks_for_devices(request)):
            rights.append(Rights(by_share))
        # Shares know nothing of nodes or disruption budgets, so a min reaches further.
        if tier <= Tier.SCARCE_MIN and within_min:
            for_devices = request.quota.limits_a_device(within_min)
            rights.append(Rights(by_share, within_min, for_devices=for_devices))
    if displaces and lowest < (priority := request.priority):
        rights.append(Rights(displaces_below=priority, must_reach_share=not policy.lends_leftovers))
        if reclaims and policy.reclaim == "share":
            everything = frozenset(account.resource for account in request.needs)
            rights.append(Rights(everything, displaces_below=priority, must_reach_share=True))
    return rights


def must_displace(rights: Rights, request: Request, entitlement: Entitlement) -> ByAccount:
    """What its own quota must give up: displacing never takes it further beyond its share."""
    return {
        account: excess if rights.must_reach_share else min(excess, request.needs[account])
        for account, excess in (entitlement.beyond_share.items() if rights.displaces else ())
    }


class Judge:
    """Weighs victims of other quotas, in a view from which all of the victims are gone."""

    def __init__(self, view: WhatIf, rights: Rights, asked: ByAccount, *, unplanned: bool) -> None:
        self._view = view
        self._rights = rights
        self._asked = asked
        self._flavored = view.cache.tree.flavored
        # Whether the victims of later plans count as staying, as they do when a plan is due.
        self._unplanned = unplanned

    def owes(self, core: ByAccount, lacking: Collection[str], *, holds_devices: bool) -> bool:
        """Whether a victim that came back with `core` would be borrowing something in `lacking`."""
        if self._rights.for_devices and not holds_devices and not self._is_within_min(core):
            return True
        guaranteed = {
            self._flavored[account.resource]
            for account, amount in core.items()
            if account.resource in self._flavored and not self._above(account, amount, "min")
        }
        for account, amount in core.items():
            resource, plain = account.resource, self._flavored.get(account.resource)
            if resource not in lacking or resource in guaranteed:
                continue
            if resource in self._rights.by_min and self._above(account, amount, "min"):
                return True
            if resource in self._rights.by_share and self._above(account, amount, "share"):
                # Only a flavor's min, and not a share of it, beats the victim's own plain min.
                others = (a for a in core if a.resource == plain and a.quota == account.quota)
                if all(self._usage(other) + core[other] > other.min for other in others):
                    return True
        return False

    def standoff(self, core: ByAccount, borrowed: Collection[str]) -> Account | None:
        """The account by which a victim, on coming back, could reclaim what the owner borrows."""
        for account, amount in core.items():
            if account.resource in borrowed and self._usage(account) + amount <= runtime(account):
                return account
        return None

    def levels_read(self, core: ByAccount) -> Iterator[Account]:
        """Those whose usage `owes` depends on."""
        for account in core:
            yield account
            yield from takewhile(lambda level: level not in self._asked, account.levels[1:])

    def _is_within_min(self, core: ByAccount) -> bool:
        return bool(core) and not any(self._above(a, amount, "min") for a, amount in core.items())

    def _above(self, account: Account, core: int, bound: str) -> bool:
        """At every level below the one shared with the owner: a subtree protects its pods."""
        if account in self._asked:
            # An ancestor's own pods have no share apart from their children's.
            usage = self._usage(account) + core + self._asked[account]
            return bound == "share" and usage > runtime(account)
        for level in account.levels[:-1]:
            if level in self._asked:
                break
            if bound == "share":
                # A share is below the min where less is asked for, as when a max was lowered.
                limit = max(runtime(level), floor(level))
            else:
                limit = floor(level) if level.resource in self._flavored else level.min
            if self._usage(level) + core <= limit:
                return False
        return True

    def _usage(self, level: Account) -> int:
        return self._view.usage_of(level) + (level.planned if self._unplanned else 0)


def outranks(request: Request, tier: Tier, won: Rank | None) -> bool:
    """Whether it may evict a workload that won its room with that rank."""
    if won is None or (tier, -request.priority) < won:
        return True
    return not any(map(request.cache.wins.has_lost, request.workload))


def trespasses(request: Request, record: PodRecord) -> bool:
    """A pod on the nodes of a pool that is not its own, and that lends none of its capacity."""
    cache = request.cache
    pool = cache.tree.pool_of(request.quota)
    if pool is None or pool.pool_is_shared or pool is cache.tree.pool_of(record.quota):
        return False
    node = cache.nodes.named([record.slot and record.slot.node])
    return pool.pool_nodes is not None and bool(node & cache.nodes.selected(pool.pool_nodes))


def _asks_for_devices(request: Request) -> bool:
    return any(is_device(account.resource) for account in request.needs)


def _within(
    request: Request, view: WhatIf, entitlement: Entitlement, *, of_min: bool
) -> frozenset[str]:
    beyond = {a.resource for a in (entitlement.beyond_min if of_min else entitlement.beyond_share)}
    for account, need in request.needs.items():
        plain = request.cache.tree.flavored.get(account.resource)
        if not plain or account.resource in entitlement.flavor_mins:
            continue
        if of_min or plain in beyond or view.usage_of(account) + need > runtime(account):
            beyond.add(account.resource)
    return frozenset(account.resource for account in request.needs) - beyond
