"""The watches of what autoscalers say. One that fails affects only the growth that it describes."""

from typing import Any

from quotagate.api.autoscalers.provisioning import PREFIX, Reply, read_reply
from quotagate.api.own_objects import is_ours
from quotagate.kube.objects import Json
from quotagate.kube.resources import PROVISIONING_REQUESTS, Resource
from quotagate.service.informers.informer import Wiring
from quotagate.service.informers.owners import OptionalInformer
from quotagate.state.autoscalers import Autoscalers
from quotagate.state.store import EngineHolder, Store


class RequestStore(Store[Json]):
    """Our own ProvisioningRequests, by `namespace/name`."""

    def __init__(self, holder: EngineHolder) -> None:
        super().__init__(PROVISIONING_REQUESTS, Json, holder)
        self.replies: dict[str, Reply] = {}

    def put(self, key: str, stored: Json) -> None:
        if is_ours(stored) and stored["metadata"]["name"].startswith(PREFIX):
            self.replies[key] = read_reply(stored)

    def drop(self, key: str) -> None:
        self.replies.pop(key, None)


class AutoscalerInformers:
    def __init__(self, autoscalers: Autoscalers, holder: EngineHolder, wiring: Wiring) -> None:
        self._autoscalers, self._health = autoscalers, wiring.health
        self.requests = RequestStore(holder)
        stores: list[Store[Any]] = [*autoscalers.stores, self.requests]
        self.by_resource = {s.resource: OptionalInformer(s, wiring, self._listed) for s in stores}
        self._unlisted = dict(self.by_resource)
        for informer in self.by_resource.values():
            # The chart grants no right for an autoscaler that the cluster lacks.
            informer.watcher.absent_on = (403, 404)

    @property
    def current(self) -> bool:
        """Until then the capacity would look smaller, and shares with it."""
        return not self._unlisted or all(each.is_stuck for each in self._unlisted.values())

    def _listed(self, resource: Resource) -> None:
        self._unlisted.pop(resource, None)
        if resource is PROVISIONING_REQUESTS:
            with self._health.guarded():
                self._autoscalers.serve_requests(self.by_resource[resource].served)
