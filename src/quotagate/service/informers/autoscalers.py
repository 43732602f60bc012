"""The watches of what autoscalers say. One that fails affects only the growth that it describes."""

from quotagate.api.autoscalers.provisioning import PREFIX, Reply, read_reply
from quotagate.api.own_objects import is_ours
from quotagate.kube.objects import Json
from quotagate.kube.resources import PROVISIONING_REQUESTS, Resource
from quotagate.service.informers.informer import Wiring
from quotagate.service.informers.optional import OptionalInformers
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


class AutoscalerInformers(OptionalInformers):
    """Until they are current the capacity would look smaller, and shares with it."""

    def __init__(self, autoscalers: Autoscalers, holder: EngineHolder, wiring: Wiring) -> None:
        self._autoscalers, self._health = autoscalers, wiring.health
        self.requests = RequestStore(holder)
        super().__init__([*autoscalers.stores, self.requests], wiring, self._listed)
        for informer in self.by_resource.values():
            # The chart grants no right for an autoscaler that the cluster lacks.
            informer.watcher.absent_on = (403, 404)

    def _listed(self, resource: Resource) -> None:
        if resource is PROVISIONING_REQUESTS:
            with self._health.guarded():
                self._autoscalers.serve_requests(self.by_resource[resource].served)
