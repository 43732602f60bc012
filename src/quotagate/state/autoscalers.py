"""What autoscalers say may come. With the nodes that there are, that gives the node groups."""

from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

from quotagate.api.autoscalers.cluster_autoscaler import (
    CapacityQuota,
    GroupStatus,
    group_of,
    read_capacity_quota,
    read_status,
)
from quotagate.api.autoscalers.karpenter import NODE_POOL, read_node_pool
from quotagate.api.autoscalers.members import Members
from quotagate.common.errors import InputError, within
from quotagate.engine.model.autoscaling import NodeGroup
from quotagate.engine.model.objects import Node
from quotagate.engine.model.selectors import selects
from quotagate.files.documents import parse_documents
from quotagate.kube import resources as kinds
from quotagate.kube.objects import Json
from quotagate.kube.resources import Resource
from quotagate.state.nodes import NodeStore
from quotagate.state.store import EngineHolder, Store

T = TypeVar("T")


class _GrowthStore(Store[Json], Generic[T]):
    """An object that cannot be read describes no growth, whatever its last version did."""

    def __init__(
        self,
        resource: Resource,
        holder: EngineHolder,
        read: Callable[[Json], T | None],
        changed: Callable[[], None],
    ) -> None:
        super().__init__(resource, Json, holder)
        self.by_key: dict[str, T] = {}
        self._read, self._changed = read, changed

    def put(self, key: str, stored: Json) -> str | None:
        try:
            value = self._read(stored)
        except InputError as error:
            self.drop(key)
            return f"{error}; no growth is expected from it"
        if value is not None and value != self.by_key.get(key):
            self.by_key[key] = value
            self._changed()
        return None

    def drop(self, key: str) -> None:
        if self.by_key.pop(key, None) is not None:
            self._changed()


class Autoscalers:
    def __init__(self, holder: EngineHolder, nodes: NodeStore) -> None:
        self._holder, self._nodes = holder, nodes
        self.pools = _GrowthStore(kinds.NODE_POOLS, holder, read_node_pool, self._regroup)
        self.statuses = _GrowthStore(
            kinds.AUTOSCALER_STATUS, holder, self._read_status, self._regroup
        )
        self._quotas = [
            _GrowthStore(each, holder, read_capacity_quota, self._regroup)
            for each in kinds.CAPACITY_QUOTAS
        ]
        self.stores: list[Store[Any]] = [self.pools, self.statuses, *self._quotas]
        # By kind and name.
        self._members: dict[tuple[str, str], Members] = {}
        self._grouped_by: object = None
        self._groups: dict[str, GroupStatus] = {}
        self._capacity_quotas: dict[str, CapacityQuota] = {}
        self._takes_requests = False
        nodes.listeners.append(self._node_changed)

    @property
    def are_seen(self) -> bool:
        return bool(self.pools.by_key or self.statuses.by_key or self._capacity_quotas)

    def serve_requests(self, is_served: bool) -> None:
        self._takes_requests = is_served
        self.tell_engine()

    def tell_engine(self) -> None:
        groups = [*self._of_karpenter(), *self._of_cluster_autoscaler()]
        self._holder.engine.set_node_groups(groups, takes_requests=self._takes_requests)

    def _node_changed(self, old: Node | None, node: Node | None) -> None:
        """In the same step as the engine is told of it, or the capacity would jump."""
        if self.are_seen and old != node:
            self._count(old, -1)
            self._count(node, 1)
            self.tell_engine()

    def _read_status(self, stored: Json) -> tuple[GroupStatus, ...] | None:
        namespace = stored["metadata"].get("namespace", "")
        # Any tenant can make a ConfigMap of that name.
        if not self._holder.engine.policy.is_system(namespace):
            raise InputError(f"namespace {namespace} is not one of --system-namespaces")
        data = stored.get("data")
        if not isinstance(text := isinstance(data, dict) and data.get("status"), str):
            raise InputError("data.status: it is missing, or is not text")
        if text.startswith("Cluster-autoscaler status at"):
            raise InputError("data.status: it is not YAML, which needs cluster-autoscaler 1.30")
        with within("data.status"):
            return read_status(next(iter(parse_documents(text)), {}))

    def _regroup(self) -> None:
        self._groups = {g.name: g for groups in self.statuses.by_key.values() for g in groups}
        self._capacity_quotas = {n: q for store in self._quotas for n, q in store.by_key.items()}
        selectors = {name: quota.selector for name, quota in self._capacity_quotas.items()}
        if (basis := (self.are_seen, set(self._groups), selectors)) != self._grouped_by:
            self._grouped_by, before, self._members = basis, self._members, {}
            for node in self._nodes.by_name.values():
                self._count(node, 1)
            for key, old in before.items():
                if self.are_seen and key not in self._members:
                    self._members_of(*key).remember(old)
        self.tell_engine()

    def _members_of(self, kind: str, name: str) -> Members:
        return self._members.get((kind, name)) or self._members.setdefault((kind, name), Members())

    def _count(self, node: Node | None, sign: int) -> None:
        if node is None:
            return
        if pool := node.labels.get(NODE_POOL):
            self._members_of("pool", pool).add(node, sign)
        elif group := group_of(node, list(self._groups.values())):
            self._members_of("group", group).add(node, sign)
        for name, quota in self._capacity_quotas.items():
            if selects(quota.selector, node.labels):
                self._members_of("quota", name).add(node, sign)

    def _of_karpenter(self) -> Iterator[NodeGroup]:
        pools = sorted(self.pools.by_key.items())
        return filter(None, (pool.group(self._members_of("pool", name)) for name, pool in pools))

    def _of_cluster_autoscaler(self) -> list[NodeGroup]:
        members = {name: self._members_of("group", name) for name in sorted(self._groups)}
        sized = {n: group for n in members if (group := self._groups[n].group(members[n]))}
        has_unsized = any(g.max_size for name, g in self._groups.items() if name not in sized)
        others = []
        for name, quota in sorted(self._capacity_quotas.items()):
            own = self._members_of("quota", name)
            if covered := [each for each in sized if quota.covers(members[each])]:
                capped = list(quota.capping((sized[each] for each in covered), own))
                sized.update(zip(covered, capped, strict=True))
            supplied = {resource for each in covered for resource in sized[each].room}
            if (has_unsized or not self._groups) and quota.names_more_than(supplied):
                others.append(quota.group(own))
        return [*sized.values(), *others]
