"""Mistakes that break no rule of the tree, and leave pods with no limit."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache

from quotagate.api import keys
from quotagate.api.annotations import format_json
from quotagate.api.devices.naming import CLASS_SUFFIX
from quotagate.api.quotas.index import QuotaIndex
from quotagate.api.quotas.quota import NATIVE_RESOURCES, Problem, Quota, is_pod_resource
from quotagate.common.errors import closest
from quotagate.engine.model.amounts import FLAVOR_PREFIX
from quotagate.engine.model.objects import RESERVED_QUOTAS, namespaces_of
from quotagate.files.documents import origin_of
from quotagate.files.names import namespace_refusal, refused_names
from quotagate.files.other_systems import UPSTREAM, kind_of
from quotagate.files.sources import Source
from quotagate.state.cluster import ClusterState
from quotagate.state.files.findings import Finding
from quotagate.state.files.kinds import is_quota, is_read
from quotagate.workloads.kinds.table import Kinds

NO_QUOTA = "no-quota"
NAME_INVALID = "name-invalid"
BINDS_NOTHING = "binds-nothing"
RESOURCE_UNKNOWN = "resource-unknown"

# Each is worth checking in a file of its own.
_QUOTA_KINDS = (
    "ElasticQuota",
    "ElasticQuotaProfile",
    "Flavor",
    "QuotaPolicy",
    "PodGroup",
    "QuotaTree",
)
# With no node to go by, only a slip in one of these can be told from a resource that we never met.
_WELL_KNOWN = (
    *NATIVE_RESOURCES,
    *("nvidia.com/gpu", "nvidia.com/vgpu", "nvidia.com/pgpu", "amd.com/gpu", "google.com/tpu"),
)
_A_SLIP = 0.92

# Each quota as the change leaves it, as it was, and its file.
Changed = Sequence[tuple[Quota, Quota | None, str | None]]


def no_quota(sources: Sequence[Source], paths: Sequence[str], kinds: Kinds) -> list[Finding]:
    """Nothing would be checked, which must not look like a pass."""
    for source in sources:
        if kind_of(source) == UPSTREAM or (source.kind in _QUOTA_KINDS and is_read(source, kinds)):
            return []
    where = ", ".join(map(origin_of, paths))
    return [Finding(Problem(NO_QUOTA, "", "there is no ElasticQuota to check"), where)]


def invalid_names(source: Source) -> list[Finding]:
    quota = source.name if is_quota(source) else ""
    return [
        Finding(Problem(NAME_INVALID, quota, f"the API server refuses {each}"), source.place)
        for each in refused_names(source)
    ]


def impossible_namespaces(changed: Changed) -> Iterator[Finding]:
    for quota, old, origin in changed:
        known = namespaces_of(old.spec) if old else ()
        for name in quota.spec.namespaces:
            if name not in known and (refusal := namespace_refusal(name)):
                message = f"annotation {keys.NAMESPACES}: no namespace can be named {refusal}"
                yield _finding(NAME_INVALID, quota, message, origin)


def unbound_namesakes(
    changed: Changed, after: QuotaIndex, exists: Callable[[str], bool]
) -> Iterator[Finding]:
    """`exists` says whether a namespace is known to."""
    for quota, origin in _newly_unbound(changed):
        if not after.binder(quota.name) and exists(quota.name):
            message = f"it binds no namespace, so the pods of namespace {quota.name} have no limit"
            yield _finding(BINDS_NOTHING, quota, f"{message}; {_how_to_bind(quota)}", origin)


def out_of_reach(changed: Changed, in_use: Collection[str]) -> Iterator[Finding]:
    """For input that does not say which namespaces exist. `in_use` are those with workloads."""
    for quota, origin in _newly_unbound(changed):
        home = quota.spec.namespace
        if keys.ALLOWED_NAMESPACES not in quota.annotations and home not in ("default", *in_use):
            message = (
                f"it binds no namespace, so only pods in {home} that name it are limited by it"
            )
            yield _finding(BINDS_NOTHING, quota, f"{message}; {_how_to_bind(quota)}", origin)


def reaches_a_namespace(quotas: Iterable[Quota]) -> bool:
    """Whether any leaf binds one, or says which may name it."""
    return any(
        not _is_unbound(quota) or keys.ALLOWED_NAMESPACES in quota.annotations
        for quota in quotas
        if not quota.spec.is_parent and quota.name not in RESERVED_QUOTAS
    )


def _newly_unbound(changed: Changed) -> Iterator[tuple[Quota, str | None]]:
    for quota, old, origin in changed:
        if _is_unbound(quota) and not (old and _is_unbound(old)):
            yield quota, origin


def _is_unbound(quota: Quota) -> bool:
    """An empty list of namespaces says that its author means it."""
    is_leaf = not quota.spec.is_parent and quota.name not in RESERVED_QUOTAS
    # A QuotaTree's leaf binds none only if it has such a list.
    has_list = keys.NAMESPACES in quota.annotations or keys.MADE_FROM in quota.labels
    return is_leaf and not namespaces_of(quota.spec) and not has_list


def _how_to_bind(quota: Quota) -> str:
    return (
        f"add the annotation {keys.NAMESPACES}: '{format_json([quota.name])}', "
        "or '[]' if pods are to name it"
    )


class Supply:
    """The resources that a cluster has, or is declared to get."""

    def __init__(self, state: ClusterState, declared: Iterable[str]) -> None:
        self._known = {*NATIVE_RESOURCES, "pods", *declared, *_supplied(state)}
        self._has_nodes = bool(state.nodes.by_name)
        self._has_classes = bool(state.reader.related.catalog.classes)
        self.complaint = cache(self._complaint)

    def _complaint(self, resource: str, is_zero: bool) -> str | None:
        if resource in self._known:
            return None
        is_class = resource.endswith(CLASS_SUFFIX)
        can_tell = self._has_nodes or (is_class and self._has_classes)
        if (can_tell or not is_pod_resource(resource)) and not is_zero:
            meant = closest(resource, self._known)
        else:
            # A max of 0 may well forbid what the cluster has yet to get.
            meant = closest(resource, _WELL_KNOWN, _A_SLIP)
            if meant in (None, resource):
                return None
        hint = f"did you mean {meant}? If" if meant else "if"
        cure = "its DeviceClass is missing" if is_class else "declare it with --capacity"
        return (
            f"no node or device class has {resource}, so naming it limits and guarantees nothing; "
            f"{hint} the name is right, {cure}"
        )


def new_resources(quota: Quota, old: Quota | None) -> list[str]:
    names = quota.spec.max if quota.name not in RESERVED_QUOTAS else ()
    before = old.spec.max if old else ()
    return [name for name in names if name not in before and not name.startswith(FLAVOR_PREFIX)]


def unknown_resources(changed: Changed, supply: Supply) -> Iterator[Finding]:
    for quota, old, origin in changed:
        for resource in new_resources(quota, old):
            if message := supply.complaint(resource, quota.spec.max[resource] == 0):
                yield _finding(RESOURCE_UNKNOWN, quota, message, origin)


def _supplied(state: ClusterState) -> Iterator[str]:
    for node in state.nodes.by_name.values():
        yield from node.allocatable
        yield from node.capacity or ()
    for profile in state.profiles.profiles():
        yield from profile.grows_to
    for group in state.engine.node_groups:
        yield from (*group.room, *group.size)
    yield from (flavor.resource for flavor in state.flavors.by_name.values() if flavor.capacity)
    catalog = state.reader.related.catalog
    for name in catalog.classes:
        yield catalog.resource(name)
        yield from catalog.names.history.get(name, ())


def _finding(rule: str, quota: Quota, message: str, origin: str | None) -> Finding:
    return Finding(Problem(rule, quota.name, message, "quota"), origin)
