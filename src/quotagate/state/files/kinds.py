"""Sorting objects by kind, with a warning for those that only look like ours."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from quotagate.api.related import CLASS
from quotagate.api.related import KINDS as RELATED_KINDS
from quotagate.common.errors import InputError, closest
from quotagate.files.documents import Warn
from quotagate.files.names import pod_templates
from quotagate.files.other_systems import QUEUES, Kind, kind_of
from quotagate.files.sources import Source
from quotagate.kube.resources import AUTOSCALER_STATUS_NAME
from quotagate.workloads.kinds.planned import PLANNED
from quotagate.workloads.kinds.table import Kinds

_UPSTREAM = "scheduling.x-k8s.io"
# Other projects have kinds of these names too, so another API group is no mistake.
_FOREIGN_TOPOLOGIES = {"HyperNode": ("topology.volcano.sh",), "Topology": ("kai.scheduler",)}
# With their API groups.
_KINDS = {
    "PriorityClass": ("scheduling.k8s.io",),
    "Node": ("",),
    "NodePool": ("karpenter.sh",),
    "CapacityQuota": ("autoscaling.x-k8s.io",),
    "Flavor": ("quotagate.io",),
    "QuotaPolicy": ("quotagate.io",),
    "QuotaTree": ("quotagate.io",),
    "ElasticQuota": ("scheduling.sigs.k8s.io",),
    "ElasticQuotaProfile": ("quota.koordinator.sh",),
    "Pod": ("",),
    "PodGroup": (
        "scheduling.sigs.k8s.io",
        _UPSTREAM,
        "scheduling.volcano.sh",
        "scheduling.k8s.io",
        "scheduling.run.ai",
    ),
    "CompositePodGroup": ("scheduling.k8s.io",),
    "ClusterNetworkTopology": ("scheduling.koordinator.sh",),
    **_FOREIGN_TOPOLOGIES,
    "Deployment": ("apps",),
    "ReplicaSet": ("apps",),
    "PodDisruptionBudget": ("policy",),
    **{name: (kind.group,) for name, kind in RELATED_KINDS.items()},
}
# What autoscalers say may come.
GROWTH = ("NodePool", "ConfigMap", "CapacityQuota")
# Stands for every kind in the table of owners.
OWNER = "owner"


def is_quota(source: Source) -> bool:
    return source.kind == "ElasticQuota" and source.group in _KINDS[source.kind]


def _is_plain(source: Source) -> bool:
    kind = source.group, source.kind
    is_status = kind == ("", "ConfigMap") and source.name == AUTOSCALER_STATUS_NAME
    # A plan makes no pods for a DaemonSet. One from a cluster comes with its own.
    is_daemon_set = kind == ("apps", "DaemonSet") and "uid" in source.metadata
    return is_status or is_daemon_set or source.group in _KINDS.get(source.kind, ())


def is_read(source: Source, owners: Kinds) -> bool:
    is_known = _is_plain(source) or (source.group, source.kind) in PLANNED
    return is_known or bool(owners.find(source.manifest["apiVersion"], source.kind))


def sort_by_kind(sources: Iterable[Source], owners: Kinds, warn: Warn) -> dict[str, list[Source]]:
    found: dict[tuple[str, str, str], Source] = {}
    by_kind = defaultdict(list)
    for number, source in enumerate(sources):
        if not _is_plain(source):
            if owners.find(source.manifest["apiVersion"], source.kind):
                by_kind[OWNER].append(source)
            elif hint := near_miss(source):
                warn(f"{source.place}: skipped; {hint}")
            continue
        if not source.name and not (source.kind == "Pod" and "generateName" in source.metadata):
            raise InputError(f"{source.place}: metadata.name is missing")
        key = (source.kind, source.namespace, source.name or f"#{number}")
        if key in found and found[key].manifest != source.manifest:
            warn(f"{source.place}: replaces the one of the same name in {found[key].origin}")
            if source.kind == CLASS:
                # As in a cluster, the class is still counted under the name that it had.
                by_kind[CLASS].append(found[key])
        found[key] = source
    for source in found.values():
        by_kind[source.kind].append(source)
    return by_kind


def near_miss(source: Source) -> str | None:
    """For an object that is not read: what its author may have meant."""
    if system := QUEUES.get(kind_of(source)):
        return f"convert {system}'s objects with `quotagate import`"
    if source.kind in (*_FOREIGN_TOPOLOGIES, "NodePool"):
        return None
    if source.kind in _KINDS:
        return f"its API group should be {_KINDS[source.kind][0]!r}"
    meant = _kind_meant(source.kind)
    return meant and f"did you mean the kind {meant}?"


@lru_cache(256)
def _kind_meant(kind: str) -> str | None:
    return closest(kind, (*(_KINDS.keys() - _FOREIGN_TOPOLOGIES.keys()), "List"), cutoff=0.85)


def warn_of_skipped(
    sources: Iterable[Source],
    owners: Kinds,
    warn: Warn,
    also_read: Collection[Kind] = (),
) -> None:
    """An object that only looks like one of ours has a warning of its own."""
    counts: Counter[Kind] = Counter()
    makes_pods = False
    for source in sources:
        if not (is_read(source, owners) or kind_of(source) in also_read or near_miss(source)):
            counts[kind_of(source)] += 1
            makes_pods = makes_pods or any(pod_templates(source.manifest.get("spec"), "spec"))
    if counts:
        named = (
            f"{n} {kind}{f' ({group})' if group else ''}" for (group, kind), n in counts.items()
        )
        hint = ": to count a workload, give the Pods or the Job that it would make"
        warn(f"skipped {', '.join(named)}{hint if makes_pods else ''}")
