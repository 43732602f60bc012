"""The objects that pods refer to: device classes, slices and claims, volumes and namespaces."""

from collections.abc import Callable
from typing import Any

from quotagate.api.related import KINDS, Change
from quotagate.kube.resources import Resource
from quotagate.state.store import EngineHolder, Store


class RelatedStore(Store[Any]):
    """`changed` is told the kind, and which pods and nodes now read otherwise."""

    def __init__(
        self, resource: Resource, holder: EngineHolder, changed: Callable[[str, Change], None]
    ) -> None:
        super().__init__(resource, KINDS[resource.kind].stored_as, holder)
        self._related = holder.reader.related
        self._changed = changed

    def put(self, key: str, stored: Any) -> str | None:
        change = self._related.store(self.resource.kind, key, stored)
        self._changed(self.resource.kind, change)
        return change.problem

    def drop(self, key: str) -> None:
        self.put(key, None)
