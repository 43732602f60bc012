"""What the leader tells one namespace about its own quotas, format 1."""

from collections.abc import Iterable, Iterator

import msgspec

from quotagate.api import keys
from quotagate.api.annotations import format_resource_list
from quotagate.api.objects import Json, decode
from quotagate.common.errors import within
from quotagate.common.quantities import to_quantities
from quotagate.engine.model.objects import Pod
from quotagate.files.sources import Source

CONFIG_MAP = "quotagate-my-quotas"
# The leader writes a report again after this long, even if nothing has changed.
REFRESH_SECONDS = 600
# A longer queue has no places: ordering it cannot be paused, and would hold up the webhook.
LONGEST_QUEUE = 1000
_KEY = "quotas.v1.json"


class OwnQuota(msgspec.Struct):
    name: str
    # Where its ElasticQuota is stored.
    namespace: str
    parent: str | None
    is_parent: bool
    may_lend: bool
    min: dict[str, int]
    max: dict[str, int]
    request: dict[str, int]
    used: dict[str, int]
    runtime: dict[str, int]
    lends: dict[str, int]
    # Of all namespaces.
    waiting_pods: int
    # Its QuotaPolicy and budget, as `tree -o json` has them.
    policy: Json | None = None
    window_min: dict[str, int] = {}
    # By the UID of a workload's first pod, if other namespaces wait in this quota too.
    places: dict[str, int] = {}
    # Room that is held for pods to come.
    to_come: dict[str, int] = {}

    def place_of(self, pods: Iterable[Pod]) -> int | None:
        return min((self.places[pod.uid] for pod in pods if pod.uid in self.places), default=None)


class TenantReport(msgspec.Struct):
    quotas: list[OwnQuota]
    # The quota of the namespace's pods that name none.
    bound_to: str | None = None
    time: int = 0

    def as_data(self) -> dict[str, str]:
        return {_KEY: msgspec.json.encode(self).decode()}

    def as_sources(self, origin: str, namespace: str) -> Iterator[Source]:
        """Its quotas as the ElasticQuotas that the namespace may not read."""
        for quota in self.quotas:
            bound = [namespace] if quota.name == self.bound_to else []
            yield Source(origin, _manifest(quota, bound))


def read_report(stored: Json) -> TenantReport:
    """Raises InputError. The leader reads this too, and a tenant may have written anything."""
    with within(f"ConfigMap {stored['metadata']['namespace']}/{CONFIG_MAP}: {_KEY} is damaged"):
        return decode(stored.get("data", {}).get(_KEY, "").encode(), TenantReport)


def report_among(sources: Iterable[Source]) -> Source | None:
    return next((s for s in sources if (s.kind, s.name) == ("ConfigMap", CONFIG_MAP)), None)


def _manifest(quota: OwnQuota, bound: list[str]) -> Json:
    labels = {
        keys.PARENT: quota.parent or "",
        keys.IS_PARENT: str(quota.is_parent).lower(),
        keys.ALLOW_LENT: str(quota.may_lend).lower(),
    }
    annotations = {
        keys.REQUEST: format_resource_list(quota.request),
        keys.RUNTIME: format_resource_list(quota.runtime),
        keys.NAMESPACES: msgspec.json.encode(bound).decode(),
    }
    identity = {"name": quota.name, "namespace": quota.namespace, "uid": quota.name}
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": identity | {"labels": labels, "annotations": annotations},
        "spec": {"min": to_quantities(quota.min), "max": to_quantities(quota.max)},
        "status": {"used": to_quantities(quota.used)},
    }
