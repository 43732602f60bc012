"""What the leader tells one namespace about its own quotas, format 1."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from quotagate.api import keys
from quotagate.api.annotations import format_resource_list, parse_resource_list
from quotagate.api.objects import Json, decode
from quotagate.api.own_objects import MY_QUOTAS
from quotagate.api.quotas.quota import Quota
from quotagate.common.encoding import to_json
from quotagate.common.errors import InputError, within
from quotagate.common.quantities import to_amounts, to_quantities
from quotagate.common.steps import Steps
from quotagate.engine.model.amounts import NOTHING, Amount, Amounts
from quotagate.engine.model.objects import RESERVED_QUOTAS, Pod
from quotagate.engine.model.wording import instant
from quotagate.state.cluster import ClusterState
from quotagate.status.paths import path_of
from quotagate.status.queue import queue_of
from quotagate.status.quotas import QuotaStatus, naming_its_flavors
from quotagate.status.tree import QuotaTree

# The leader writes a report again after this long, even if nothing has changed.
REFRESH_SECONDS = 600
# A longer queue has no places, and a namespace is told those of so many workloads.
LONGEST_QUEUE, _MOST_PLACES = 1000, 200
_KEY = "quotas.v1.json"


class OwnQuota(msgspec.Struct):
    name: str
    # Where its ElasticQuota is stored.
    namespace: str
    parent: str | None
    is_parent: bool
    may_lend: bool
    min: dict[str, Amount]
    max: dict[str, Amount]
    request: dict[str, Amount]
    used: dict[str, Amount]
    runtime: dict[str, Amount]
    lends: dict[str, Amount]
    # Of all namespaces.
    waiting_pods: int
    # Its QuotaPolicy and budget, as `tree -o json` has them.
    policy: Json | None = None
    window_min: dict[str, Amount] = {}
    # By the UID of a workload's first pod, where the namespace cannot count for itself.
    places: dict[str, int] = {}
    # Room that is held for pods to come.
    to_come: dict[str, Amount] = {}

    @classmethod
    def of(cls, status: QuotaStatus, waiting_pods: int, places: dict[str, int]) -> "OwnQuota":
        spec = status.spec
        return cls(
            spec.name,
            spec.namespace,
            spec.parent,
            spec.is_parent,
            spec.lend,
            min=dict(spec.min),
            max=dict(spec.max),
            request=dict(status.request),
            used=dict(status.used),
            runtime=dict(status.runtime),
            lends=dict(status.lends),
            waiting_pods=waiting_pods,
            policy=status.policy,
            window_min=dict(status.window_min),
            places=places,
            to_come=dict(status.to_come),
        )

    def place_of(self, pods: Iterable[Pod]) -> int | None:
        return min((self.places[pod.uid] for pod in pods if pod.uid in self.places), default=None)


class TenantReport(msgspec.Struct):
    quotas: list[OwnQuota]
    # The quota of the namespace's pods that name none.
    bound_to: str | None = None
    time: int = 0

    def as_data(self) -> dict[str, str]:
        return {_KEY: to_json(self).decode()}

    def as_manifests(self, namespace: str) -> Iterator[Json]:
        """Its quotas as the ElasticQuotas that the namespace may not read."""
        for quota in self.quotas:
            yield _manifest(quota, [namespace] if quota.name == self.bound_to else [])


def places_by_namespace(state: ClusterState, quota: str) -> Steps[dict[str, dict[str, int]]]:
    """By the UID of each workload's first pod. Empty where a namespace can count for itself."""
    if not 1 < state.engine.waiting_count(quota) <= LONGEST_QUEUE:
        return {}
    places: dict[str, dict[str, int]] = defaultdict(dict)
    for entry in (yield from queue_of(state, quota)):
        if len(own := places[entry.workload.namespace]) < _MOST_PLACES:
            own[entry.pods[0].uid] = entry.places[0]
    engine = state.engine
    takes_turns = any(engine.terms(level).members_by for level in path_of(engine, quota))
    return places if len(places) > 1 or takes_turns else {}


def tenants_tree(quotas: Iterable[Quota], report: TenantReport | None) -> QuotaTree:
    """For somebody who sees some quotas, and not the pods and nodes behind their figures."""
    found = {each.name: _as_written(each) for each in quotas if each.name not in RESERVED_QUOTAS}
    for own in report.quotas if report else ():
        if own.name in found:
            found[own.name] = found[own.name]._replace(
                lends=own.lends, window_min=own.window_min, to_come=own.to_come, policy=own.policy
            )
    children: dict[str | None, list[str]] = {None: []}
    for name in sorted(found):
        parent = found[name].spec.parent
        children.setdefault(parent if parent in found else None, []).append(name)
    return QuotaTree(found, children)


def _as_written(quota: Quota) -> QuotaStatus:
    def annotation(key: str) -> Amounts:
        with suppress(InputError):
            return to_amounts(parse_resource_list(quota.annotations.get(key, "{}")))
        return NOTHING

    request, runtime = annotation(keys.REQUEST), annotation(keys.RUNTIME)
    spec = naming_its_flavors(quota.spec, request)
    return QuotaStatus(spec, request, to_amounts(quota.used), runtime, quota.spec.min)


def read_report(stored: Json) -> TenantReport:
    """Raises InputError. The leader reads this too, and a tenant may have written anything."""
    with within(f"ConfigMap {stored['metadata']['namespace']}/{MY_QUOTAS}: {_KEY} is damaged"):
        return decode(stored.get("data", {}).get(_KEY, "").encode(), TenantReport)


def _manifest(quota: OwnQuota, bound: list[str]) -> Json:
    labels = {
        keys.PARENT: quota.parent or "",
        keys.IS_PARENT: str(quota.is_parent).lower(),
        keys.ALLOW_LENT: str(quota.may_lend).lower(),
    }
    annotations = {
        keys.REQUEST: format_resource_list(quota.request),
        keys.RUNTIME: format_resource_list(quota.runtime),
        keys.NAMESPACES: to_json(bound).decode(),
    }
    identity = {"name": quota.name, "namespace": quota.namespace, "uid": quota.name}
    identity["creationTimestamp"] = instant(0)
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": identity | {"labels": labels, "annotations": annotations},
        "spec": {"min": to_quantities(quota.min), "max": to_quantities(quota.max)},
        "status": {"used": to_quantities(quota.used)},
    }
