"""The part of the tree and the queue that a user asks about."""

from collections.abc import Collection
from typing import NamedTuple

from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.engine.model.amounts import called
from quotagate.status.cluster import ClusterStatus
from quotagate.status.queue import QueueEntry
from quotagate.status.tree import QuotaTree


class Selection(NamedTuple):
    quota: str | None = None
    resources: tuple[str, ...] = ()
    namespace: str | None = None
    must_exist: bool = True

    def resources_in(self, tree: QuotaTree) -> Collection[str]:
        """Raises InputError if one is not there."""
        known = {resource for each in tree.quotas.values() for resource in each.spec.max}
        chosen = set()
        for name in self.resources:
            matches = called(name, known)
            if self.must_exist and not matches:
                limited = ", ".join(sorted(known)) or "nothing"
                raise InputError(f"no quota limits {quoted(name)}; they limit {limited}")
            chosen |= matches
        return chosen if self.resources else known

    def tree_in(self, status: ClusterStatus) -> QuotaTree:
        """Raises InputError if the quota or a resource is not there."""
        whole = status.tree
        if not (self.quota or self.namespace or self.resources):
            return whole
        self._check_quota(whole.quotas)
        tops = whole.children[None] if self.quota is None else [self.quota]
        names = set(whole.under(tops)) & whole.quotas.keys()
        if self.resources:
            resources = self.resources_in(whole)
            names = {n for n in names if not whole.quotas[n].spec.max.keys().isdisjoint(resources)}
        if self.namespace:
            related = _quotas_of(self.namespace, status)
            related |= {n for n in names if whole.quotas[n].spec.namespace == self.namespace}
            names &= {ancestor for name in related for ancestor in whole.path(name)}
        families = {**whole.children, None: tops}
        children = {parent: [n for n in below if n in names] for parent, below in families.items()}
        return QuotaTree({name: whole.quotas[name] for name in names}, children)

    def queue_in(self, status: ClusterStatus) -> list[QueueEntry]:
        """Raises InputError if the quota is not there."""
        self._check_quota({*status.state.engine.quotas, *(each.quota for each in status.queue)})
        chosen = set(status.tree.under([self.quota])) if self.quota else None
        return [
            each
            for each in status.queue
            if (chosen is None or each.quota in chosen)
            and self.namespace in (None, each.workload.namespace)
        ]

    def _check_quota(self, known: Collection[str]) -> None:
        if self.must_exist and self.quota and self.quota not in known:
            hint = did_you_mean(self.quota, known)
            raise InputError(f"no quota that you can see is named {quoted(self.quota)}{hint}")


def _quotas_of(namespace: str, status: ClusterStatus) -> set[str]:
    engine = status.state.engine
    used = {engine.quota_of(pod.uid) for pod in engine.pods() if pod.namespace == namespace}
    own = (each.name for each in status.report.quotas) if status.report else ()
    return {*used, *own, engine.membership(namespace, None).quota}
