"""A quota's numbers, read off the books."""

from collections.abc import Callable
from weakref import WeakSet

from quotagate.engine.cache.accounts import Account, Tally
from quotagate.engine.cache.quotas import Quota
from quotagate.engine.cache.shares import floor, runtime, starting_min
from quotagate.engine.cache.tree import Tree
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts
from quotagate.engine.model.decisions import Division, Figures


def figures_of(quota: Quota, waiting: int) -> Figures:
    spec, attached = quota.spec, quota.parent is not None

    def own(tally: Tally) -> Amounts:
        amounts = quota.own.get(tally, NOTHING)
        beyond_max = {name: n for name, n in amounts.items() if n} if quota.outside else {}
        return {
            resource: amounts.get(resource, 0) for resource in (*spec.max, *quota.accounts)
        } | beyond_max

    def each(read: Callable[[Account], Amount], otherwise: Amounts = NOTHING) -> Amounts:
        return (
            {r: read(account) for r, account in quota.accounts.items()} if attached else otherwise
        )

    request, used = own("demand"), own("used")
    pinned_request, pinned_used = own("pinned_demand"), own("pinned_used")
    return Figures(
        spec,
        request=each(lambda a: a.request, request),
        used=each(lambda a: a.used, used),
        runtime=runtimes_of(quota),
        child_request=each(lambda a: a.demand, request),
        floor=each(floor),
        starting_min=each(starting_min),
        weight=each(lambda a: a.weight),
        allocated=each(lambda a: a.allocated),
        guaranteed=each(lambda a: a.guaranteed),
        non_preemptible_request=each(lambda a: a.pinned_demand, pinned_request),
        non_preemptible_used=each(lambda a: a.pinned_used, pinned_used),
        own_request=request,
        own_used=used,
        own_non_preemptible_request=pinned_request,
        own_non_preemptible_used=pinned_used,
        waiting=waiting,
    )


def runtimes_of(quota: Quota) -> Amounts:
    return NOTHING if quota.outside else {r: runtime(a) for r, a in quota.accounts.items()}


def divisions_of(quota: Quota, resource: str) -> list[Division]:
    account = quota.accounts.get(resource)
    return [
        Division(
            level.quota,
            total=runtime(level.parent),
            siblings=len(level.parent.children) - 1,
            siblings_min=level.parent.children_min,
            siblings_want=level.parent.demand,
            min=level.min,
            floor=starting_min(level),
            want=level.want,
            weight=level.weight,
            runtime=runtime(level),
        )
        for level in reversed(list(account.levels if account else ()))
        if level.quota is not None and level.parent is not None
    ]


def squeezed_mins(tree: Tree) -> dict[str, tuple[Amount, Amount]]:
    return {
        resource: (root.children_min, root.limit)
        for resource, root in tree.roots[""].accounts.items()
        if root.outside and root.children_min > max(root.limit, 0)
    }


class Reshared:
    """Tells under which changed quotas every runtime may have moved."""

    def __init__(self) -> None:
        self._tight: WeakSet[Quota] = WeakSet()

    def with_subtrees(self, changed: set[Quota]) -> set[Quota]:
        moved = set(changed)
        for quota in changed:
            is_tight = quota.children and any(a.is_tight for a in quota.accounts.values())
            if is_tight or quota in self._tight:
                moved.update(quota.subtree())
                (self._tight.add if is_tight else self._tight.remove)(quota)
        return moved
