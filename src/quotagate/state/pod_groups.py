"""The PodGroups of every project, and the topologies whose levels they name."""

from collections.abc import Callable
from typing import NamedTuple

from quotagate.api.related import Change
from quotagate.common.listeners import Listeners
from quotagate.engine.model.objects import GangSpec, Pod
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import POD_GROUPS, UPSTREAM_POD_GROUPS, Resource
from quotagate.state.store import EngineHolder, Store, identity_of
from quotagate.workloads import groups
from quotagate.workloads.composites import (
    COMPOSITE_POD_GROUPS,
    Composites,
    composite_key,
    parent_of,
    read_composite,
)
from quotagate.workloads.registry import Workloads


class StoredGroup(NamedTuple):
    identity: Identity
    spec: GangSpec
    status: Json
    # Of Kubernetes' own: its CompositePodGroup, and the claims that all of its pods share.
    parent: str | None
    templates: frozenset[tuple[str, str]]


class PodGroupStore(Store[Json]):
    def __init__(
        self, resource: Resource, holder: EngineHolder, changed: Callable[[Resource, str], None]
    ) -> None:
        super().__init__(resource, Json, holder)
        self.by_key: dict[str, StoredGroup] = {}
        self._changed = changed

    def put(self, key: str, stored: Json) -> None:
        _, spec = groups.read_group(stored)
        status, templates = stored.get("status") or {}, groups.shared_templates(stored)
        self.by_key[key] = StoredGroup(
            identity_of(stored), spec, status, parent_of(stored), templates
        )
        self._changed(self.resource, key)

    def drop(self, key: str) -> None:
        self.by_key.pop(key, None)
        self._changed(self.resource, key)

    def refill(self) -> None:
        for key in self.by_key:
            self._changed(self.resource, key)


class CompositeStore(Store[Json]):
    def __init__(self, holder: EngineHolder, composites: Composites) -> None:
        super().__init__(COMPOSITE_POD_GROUPS, Json, holder)
        self._composites = composites

    def put(self, key: str, stored: Json) -> None:
        self._composites.set(
            composite_key(*key.split("/", 1)), parent_of(stored), read_composite(stored)
        )

    def drop(self, key: str) -> None:
        self._composites.set(composite_key(*key.split("/", 1)), None)


class TopologyStore(Store[Json]):
    def __init__(self, resource: Resource, holder: EngineHolder, changed: Callable[[], None]):
        super().__init__(resource, Json, holder)
        # By object: the node label of each level that it names.
        self.layers: dict[str, dict[str, str]] = {}
        self._changed = changed

    def put(self, key: str, stored: Json) -> None:
        layers = groups.read_layers(stored)
        if self.layers.get(key) != layers:
            self.layers[key] = layers
            self._changed()

    def drop(self, key: str) -> None:
        self.layers.pop(key, None)
        self._changed()


class PodGroups:
    """`pass_on` is given the pods that read otherwise after a change."""

    def __init__(
        self,
        holder: EngineHolder,
        workloads: Workloads,
        pass_on: Callable[[list[Pod]], None],
        claims_changed: Callable[[Change], None],
    ) -> None:
        # Of two PodGroups of one name, that of the earlier kind counts.
        kinds = (POD_GROUPS, UPSTREAM_POD_GROUPS, *groups.FOREIGN_POD_GROUPS)
        self.stores = {each: PodGroupStore(each, holder, self._changed) for each in kinds}
        self.topologies = [TopologyStore(each, holder, self._relayer) for each in groups.TOPOLOGIES]
        self._composites = Composites(self._regroup)
        self.composites = CompositeStore(holder, self._composites)
        self._claims_changed = claims_changed
        # Those whose status is ours to write.
        self.own = self.stores[POD_GROUPS].by_key
        # Each is told the `namespace/name` of a PodGroup that was stored, changed or deleted.
        self.listeners: Listeners[[str]] = Listeners()
        self._holder, self._workloads, self._pass_on = holder, workloads, pass_on
        self._layers: dict[str, str] = {}

    def spec_of(self, key: str) -> GangSpec | None:
        stored = self._stored(key)
        return stored and self._composites.amend(key, stored.spec)

    def publish(self, key: str) -> None:
        if spec := self.spec_of(key):
            self._holder.engine.set_pod_group(key, self._workloads.amended(key, spec))
        else:
            self._holder.engine.remove_pod_group(key)
        self.listeners.tell(key)

    def _stored(self, key: str) -> StoredGroup | None:
        return next(filter(None, (store.by_key.get(key) for store in self.stores.values())), None)

    def _changed(self, resource: Resource, key: str) -> None:
        if resource in groups.NATIVE_POD_GROUPS:
            stored, related = self._stored(key), self._holder.reader.related
            self._composites.set(key, stored and stored.parent)
            self._claims_changed(related.share_templates(key, stored.templates if stored else None))
        self._regroup(key)

    def _regroup(self, key: str) -> None:
        self.publish(key)
        self._pass_on(self._workloads.regroup(key))

    def _relayer(self) -> None:
        found = [each for store in self.topologies for each in store.layers.values()]
        merged = {name: label for each in found for name, label in each.items()}
        if merged != self._layers:
            self._layers = merged
            self._pass_on(self._workloads.set_layers(merged))
            for store in self.stores.values():
                store.refill()
