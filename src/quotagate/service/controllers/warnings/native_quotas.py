"""Warns of a ResourceQuota in a namespace whose pods belong to an elastic quota."""

from collections.abc import Iterator

from quotagate.api.quotas.quota import NATIVE_RESOURCES
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import RESOURCE_QUOTAS
from quotagate.kube.watcher import Applied, Deleted, Event, RelistStarted, Watcher
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.warnings.concerns import Concern, raise_concerns
from quotagate.service.informers.live_state import LiveState
from quotagate.service.tasks import run_together
from quotagate.state.store import identity_of


async def warn_of_native_quotas(term: Term) -> None:
    """The watch is not part of the state: admission does not wait for it, nor fail without it."""
    native = _NativeQuotas()
    watcher = Watcher(term.client, RESOURCE_QUOTAS, Json, native.notice)
    await run_together(
        watcher.run, lambda: raise_concerns(term.state, term.events, [native.concerns])
    )


def _counts_pods(key: str) -> bool:
    if key.startswith(("requests.", "limits.", "hugepages-")):
        return key != "requests.storage"
    return key in (*NATIVE_RESOURCES, "pods", "count/pods")


class _NativeQuotas:
    def __init__(self) -> None:
        # By UID.
        self._limiting: dict[str, tuple[Identity, list[str]]] = {}

    def notice(self, event: Event[Json]) -> None:
        match event:
            case RelistStarted():
                self._limiting.clear()
            case Deleted(stored):
                self._limiting.pop(identity_of(stored).uid, None)
            case Applied(stored):
                identity, hard = identity_of(stored), stored.get("spec", {}).get("hard", ())
                self._limiting.pop(identity.uid, None)
                if limited := sorted(filter(_counts_pods, hard)):
                    self._limiting[identity.uid] = identity, limited

    def concerns(self, state: LiveState) -> Iterator[Concern]:
        for identity, limited in self._limiting.values():
            name = state.engine.membership(identity.namespace, None).quota
            if name not in RESERVED_QUOTAS and (quota := state.quotas.stored(name)):
                message = (
                    f"ResourceQuota {identity.namespace}/{identity.name} counts waiting pods too, "
                    f"so it keeps quota {name} from queueing and borrowing: "
                    f"remove {', '.join(limited)} from it"
                )
                key = (identity.uid, quota.identity.uid)
                yield Concern(key, RESOURCE_QUOTAS, identity, "ResourceQuotaInTheWay", message)
