"""Warns of a ResourceQuota in a namespace whose pods belong to an elastic quota."""

from collections.abc import Iterator

from quotagate.api.quotas.quota import NATIVE_RESOURCES
from quotagate.engine.model.objects import RESERVED_QUOTAS
from quotagate.kube.client import Client
from quotagate.kube.objects import Identity, Json
from quotagate.kube.resources import RESOURCE_QUOTAS
from quotagate.service.controllers.status.warnings import Concern, raise_concerns
from quotagate.service.controllers.term import Term
from quotagate.service.informers.informer import Feed, identity_of
from quotagate.service.informers.live_state import ClusterView
from quotagate.service.tasks import run_together
from quotagate.state.holder import Books


async def warn_of_native_quotas(term: Term) -> None:
    """The watch is not part of the view: admission does not wait for it, nor fail without it."""
    feed = _NativeFeed(term.client, term.view.books)
    await run_together(
        feed.watcher.run, lambda: raise_concerns(term.view, term.events, [feed.concerns])
    )


def _counts_pods(key: str) -> bool:
    if key.startswith(("requests.", "limits.", "hugepages-")):
        return key != "requests.storage"
    return key in (*NATIVE_RESOURCES, "pods", "count/pods")


class _NativeFeed(Feed[Json]):
    def __init__(self, client: Client, books: Books) -> None:
        super().__init__(client, RESOURCE_QUOTAS, Json, books)
        self._limiting: dict[str, tuple[Identity, list[str]]] = {}

    def identify(self, stored: Json) -> Identity:
        return identity_of(stored)

    def put(self, key: str, stored: Json) -> None:
        self.drop(key)
        if limited := sorted(filter(_counts_pods, stored.get("spec", {}).get("hard", ()))):
            self._limiting[key] = identity_of(stored), limited

    def drop(self, key: str) -> None:
        self._limiting.pop(key, None)

    def concerns(self, view: ClusterView) -> Iterator[Concern]:
        for identity, limited in self._limiting.values():
            name = view.books.engine.membership(identity.namespace, None).quota
            if name not in RESERVED_QUOTAS and (quota := view.quotas.stored(name)):
                message = (
                    f"ResourceQuota {identity.namespace}/{identity.name} counts waiting pods too, "
                    f"so it keeps quota {name} from queueing and borrowing: "
                    f"remove {', '.join(limited)} from it"
                )
                key = (identity.uid, quota.identity.uid)
                yield Concern(key, RESOURCE_QUOTAS, identity, "ResourceQuotaInTheWay", message)
