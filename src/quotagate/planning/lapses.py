"""Mistakes that break no rule of the tree, and leave pods with no limit."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache

from quotagate.engine.model.amounts import FLAVOR_PREFIX, Amounts
from quotagate.engine.model.objects import RESERVED_QUOTAS, namespaces_of
from quotagate.manifests import keys
from quotagate.manifests.annotations import format_json
from quotagate.manifests.devices.naming import CLASS_SUFFIX
from quotagate.manifests.errors import closest
from quotagate.manifests.files import Source
from quotagate.manifests.foreign import UPSTREAM, kind_of
from quotagate.manifests.index import QuotaIndex
from quotagate.manifests.name_checks import namespace_refusal, refused_names
from quotagate.manifests.quotas import NATIVE_RESOURCES, Problem, Quota, is_pod_resource
from quotagate.planning.review import Finding
from quotagate.planning.snapshot import Snapshot
from quotagate.planning.sorting import is_quota, is_read
from quotagate.workloads.kinds import Kinds

NO_QUOTA = "no-quota"
NAME_INVALID = "name-invalid"
BINDS_NOTHING = "binds-nothing"
RESOURCE_UNKNOWN = "resource-unknown"

# Each is worth checking in a file of its own.
_QUOTA_KINDS = ("ElasticQuota", "ElasticQuotaProfile", "Flavor", "QuotaPolicy", "PodGroup")
# With no node to go by, only a slip in one of these can be told from a resource that we never met.
_WELL_KNOWN = (
    *NATIVE_RESOURCES,
    *("nvidia.com/gpu", "nvidia.com/vgpu", "nvidia.com/pgpu", "amd.com/gpu", "google.com/tpu"),
)
_A_SLIP = 0.92

# A quota as the change leaves it, and its file.
Changed = Sequence[tuple[Quota, str]]


def no_quota(sources: Sequence[Source], paths: Sequence[str], kinds: Kinds) -> list[Finding]:
    """Nothing would be checked, which must not look like a pass."""
    for source in sources:
        if kind_of(source) == UPSTREAM or (source.kind in _QUOTA_KINDS and is_read(source, kinds)):
            return []
    where = ", ".join("standard input" if path == "-" else path for path in paths)
    return [Finding(Problem(NO_QUOTA, "", "there is no ElasticQuota to check"), where)]


def invalid_names(source: Source) -> list[Finding]:
    quota = source.name if is_quota(source) else ""
    return [
        Finding(Problem(NAME_INVALID, quota, f"the API server refuses {each}"), source.place)
        for each in refused_names(source)
    ]


def impossible_namespaces(changed: Changed, before: QuotaIndex) -> Iterator[Finding]:
    for quota, origin in changed:
        known = namespaces_of(old.spec) if (old := before.get(quota.name)) else ()
        for name in quota.spec.namespaces:
            if name not in known and (refusal := namespace_refusal(name)):
                message = f"annotation {keys.NAMESPACES}: no namespace can be named {refusal}"
                yield _finding(NAME_INVALID, quota, message, origin)


def unbound_namesakes(
    changed: Changed, before: QuotaIndex, after: QuotaIndex, namespaces: Collection[str]
) -> Iterator[Finding]:
    """`namespaces` are those that are known to exist."""
    for quota, origin in _newly_unbound(changed, before):
        if quota.name in namespaces and not after.binder(quota.name):
            message = f"it binds no namespace, so the pods of namespace {quota.name} have no limit"
            yield _finding(BINDS_NOTHING, quota, f"{message}; {_how_to_bind(quota)}", origin)


def out_of_reach(
    changed: Changed, before: QuotaIndex, in_use: Collection[str]
) -> Iterator[Finding]:
    """For input that does not say which namespaces exist. `in_use` are those with workloads."""
    for quota, origin in _newly_unbound(changed, before):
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


def _newly_unbound(changed: Changed, before: QuotaIndex) -> Iterator[tuple[Quota, str]]:
    for quota, origin in changed:
        old = before.get(quota.name)
        if _is_unbound(quota) and not (old and _is_unbound(old)):
            yield quota, origin


def _is_unbound(quota: Quota) -> bool:
    """An empty list of namespaces says that its author means it."""
    is_leaf = not quota.spec.is_parent and quota.name not in RESERVED_QUOTAS
    return is_leaf and not namespaces_of(quota.spec) and keys.NAMESPACES not in quota.annotations


def _how_to_bind(quota: Quota) -> str:
    return (
        f"add the annotation {keys.NAMESPACES}: '{format_json([quota.name])}', "
        "or '[]' if pods are to name it"
    )


def unknown_resources(
    changed: Changed, before: QuotaIndex, snapshots: Sequence[Snapshot], declared: Amounts
) -> Iterator[Finding]:
    known = {*NATIVE_RESOURCES, "pods", *declared, *_supplied(snapshots)}
    has_nodes = any(each.nodes for each in snapshots)
    has_classes = any(each.related.catalog.classes for each in snapshots)

    @cache
    def complaint(resource: str, is_zero: bool) -> str | None:
        is_class = resource.endswith(CLASS_SUFFIX)
        can_tell = has_nodes or (is_class and has_classes) or not is_pod_resource(resource)
        if can_tell and not is_zero:
            meant = closest(resource, known)
        else:
            # A max of 0 may well forbid what the cluster has yet to get.
            meant = closest(resource, _WELL_KNOWN, _A_SLIP)
            if meant in (None, resource):
                return None
        hint = f"did you mean {meant}? " if meant else ""
        cure = "give its DeviceClass too" if is_class else "declare it with --capacity"
        return (
            f"no node or device class has {resource}, so naming it limits and guarantees nothing; "
            f"{hint}{'If' if hint else 'if'} the name is right, {cure}"
        )

    for quota, origin in changed:
        old = before.get(quota.name)
        for resource, most in quota.spec.max.items():
            is_new = not (old and resource in old.spec.max) and quota.name not in RESERVED_QUOTAS
            if resource in known or resource.startswith(FLAVOR_PREFIX) or not is_new:
                continue
            if message := complaint(resource, most == 0):
                yield _finding(RESOURCE_UNKNOWN, quota, message, origin)


def _supplied(snapshots: Iterable[Snapshot]) -> Iterator[str]:
    for snapshot in snapshots:
        for node in snapshot.nodes:
            yield from node.allocatable
            yield from node.capacity or ()
        for profile in snapshot.profiles:
            yield from profile.grows_to
        yield from (flavor.resource for flavor in snapshot.flavors if flavor.capacity)
        catalog = snapshot.related.catalog
        for name in catalog.classes:
            yield catalog.resource(name)
            yield from catalog.names.history.get(name, ())


def _finding(rule: str, quota: Quota, message: str, origin: str) -> Finding:
    return Finding(Problem(rule, quota.name, f"quota {quota.name}: {message}"), origin)
