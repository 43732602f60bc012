"""A quick bound on what any search could find, so that a search with no prospect is not made."""

from collections.abc import Hashable

from quotagate.engine.cache.accounts import Account
from quotagate.engine.cache.cluster import Cache
from quotagate.engine.cache.shares import floor, runtime
from quotagate.engine.cache.tree import Quota
from quotagate.engine.fit.request import Request


class Prospects:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._version = -1
        self._owing: dict[Hashable, frozenset[Quota]] = {}

    def has_none(self, request: Request, *, by_min: bool = True) -> bool:
        """Whether its pods would lack nodes even with every pod gone that it might evict."""
        for pod_set in request.on_nodes:
            owing, lacking = self.owing(request, by_min=by_min), len(pod_set.pods)
            for info in self._cache.nodes.with_room(pod_set.nodes, pod_set.need, owing):
                free = info.free_without(owing)
                lacking -= min(free[resource] // n for resource, n in pod_set.need.items())
                if lacking <= 0:
                    break
            else:
                return True
        return False

    def owing(self, request: Request, *, by_min: bool) -> frozenset[Quota]:
        """Every quota that could lose a pod to it, and perhaps some more."""
        cache = self._cache
        if self._version != cache.version:
            self._version, self._owing = cache.version, {}
        # The resources that a min could cover. A flavor's covers its plain resource too.
        covered = {
            name
            for account, need in (request.needs.items() if by_min else ())
            if account.used - account.terminating - account.planned + need <= account.min
            for name in (account.resource, cache.tree.flavored.get(account.resource))
        }
        asked = frozenset((a.resource, a.resource in covered) for a in request.needs)
        if asked not in self._owing:
            self._owing[asked] = frozenset(
                quota
                for resource, is_covered in asked
                for quota in cache.tree.quotas.values()
                if quota.priorities and (account := quota.accounts.get(resource))
                if _may_owe(account, by_min=is_covered)
            )
        owing = self._owing[asked]
        if cache.tree.pool_of(request.quota):
            return frozenset(cache.tree.quotas.values())
        own = [level for quota in request.quotas for level in quota.path if level.priorities]
        own = [q for q in own if q not in request.quotas or min(q.priorities) < request.priority]
        return owing.union(own) if own else owing


def _may_owe(account: Account, *, by_min: bool) -> bool:
    usage = account.staying + account.planned + account.terminating
    return (by_min and usage > min(account.min, floor(account))) or usage > runtime(account)
