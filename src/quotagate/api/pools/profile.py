"""ElasticQuotaProfiles: each makes a pool of nodes the root of a tree of its own."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.annotations import (
    format_resource_list,
    or_warning,
    parse_names,
    parse_quantity_texts,
)
from quotagate.api.gpus.table import GPU
from quotagate.api.objects import Fields, Json, Metadata, typed
from quotagate.api.plugins.builtin import RENAMES, renamed
from quotagate.api.pods.placement import LabelSelector
from quotagate.api.pools.annotation import Pool
from quotagate.api.quotas.quota import quota_manifest
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.quantities import (
    ONE,
    parse_nanos,
    parse_non_negative,
    parse_quantity,
    to_whole_amounts,
)
from quotagate.engine.model.amounts import NOTHING, Amounts, total
from quotagate.engine.model.objects import Node
from quotagate.engine.model.selectors import CORDON, Placement, Selector, selects
from quotagate.engine.model.wording import some_of

# What Koordinator gives the root of a pool as its max, in cores or base units: in effect, none.
ROOT_MAX = (2**63 - 1) // 2000


class Profile(NamedTuple):
    namespace: str
    name: str
    quota_name: str
    selector: Selector
    tree: str
    resource_keys: tuple[str, ...]
    # In billionths.
    ratio: int
    quota_labels: Mapping[str, str]
    # The settings that could not be read, and so have their defaults.
    warnings: tuple[str, ...]
    # What an autoscaler can grow its nodes to.
    grows_to: Amounts = NOTHING

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"


class _Spec(Fields):
    quota_name: str
    node_selector: LabelSelector
    quota_labels: dict[str, str] | None = None
    resource_ratio: str | float | None = None


class _Object(Fields):
    metadata: Metadata
    spec: _Spec


def read_profile(manifest: Json) -> Profile:
    stored = typed(manifest, _Object)
    metadata, spec = stored.metadata, stored.spec
    if not spec.quota_name:
        raise InputError("spec.quotaName is empty")
    with within("spec.nodeSelector"):
        selector = spec.node_selector.selector()
    labels = spec.quota_labels or {}
    warnings = list(keys.misspellings([*metadata.labels, *labels], metadata.annotations))
    resource_keys: tuple[str, ...] = ()
    with or_warning(keys.RESOURCE_KEYS, warnings):
        resource_keys = parse_names(metadata.annotations.get(keys.RESOURCE_KEYS) or "[]")
    grows_to = NOTHING
    with or_warning(keys.POOL_CAPACITY, warnings):
        written = parse_quantity_texts(metadata.annotations.get(keys.POOL_CAPACITY) or "{}")
        grows_to = renamed(to_whole_amounts(parse_non_negative(written)), RENAMES)
    ratio = ONE if spec.resource_ratio is None else _ratio(str(spec.resource_ratio))
    if ratio is None:
        value = quoted(spec.resource_ratio)
        warnings.append(f"spec.resourceRatio counts as 1: {value} is not a number in (0, 1]")
    return Profile(
        metadata.namespace,
        metadata.name,
        spec.quota_name,
        selector,
        metadata.labels.get(keys.TREE_ID) or _fnv1a(f"{metadata.namespace}/{metadata.name}"),
        resource_keys or ("cpu", "memory"),
        ratio or ONE,
        labels,
        tuple(warnings),
        grows_to,
    )


def _ratio(text: str) -> int | None:
    try:
        ratio = parse_nanos(text) if re.fullmatch(r".*[0-9.]", text) else 0
    except InputError:
        return None
    return ratio if 0 < ratio <= ONE else None


def _fnv1a(text: str) -> str:
    value = 0xCBF29CE484222325
    for byte in text.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    return str(value)


def root_quota(profile: Profile, nodes: Iterable[Node], declared: Amounts = NOTHING) -> Json:
    """The quota that the profile generates, given all of the cluster's nodes and --capacity."""
    everyone = list(nodes)
    members = [node for node in everyone if selects(profile.selector, node.labels)]

    def part(amounts: Amounts) -> Amounts:
        return {name: amount * profile.ratio // ONE for name, amount in amounts.items()}

    pool = Pool(profile.selector, profile.grows_to)
    if declared and not (members or profile.grows_to):
        # Nobody has said where the nodes to come will be, so the default tree may get them too.
        present = _allocatable(everyone)
        to_come = {name: amount - present.get(name, 0) for name, amount in declared.items()}
        pool = Pool(profile.selector, to_come, is_shared=True)
    whole = part(_allocatable(members))
    grows_to = {name: n for name, n in part(pool.grows_to).items() if n > whole.get(name, 0)}
    bounds = {
        "min": {name: grows_to.get(name, whole.get(name, 0)) for name in profile.resource_keys},
        "max": {name: parse_quantity(ROOT_MAX, name) for name in profile.resource_keys},
    }
    labels = {keys.PROFILE: profile.name, keys.TREE_ID: profile.tree, keys.IS_ROOT: "true"}
    annotations = {
        keys.TOTAL_RESOURCE: format_resource_list(whole),
        keys.UNSCHEDULABLE_RESOURCE: format_resource_list(
            part(_allocatable(n for n in members if not n.usable or CORDON in n.taints))
        ),
        keys.POOL: str(pool._replace(grows_to=grows_to)),
    }
    return quota_manifest(
        profile.quota_name,
        profile.namespace,
        bounds,
        {**profile.quota_labels, **labels},
        annotations,
    )


def _allocatable(nodes: Iterable[Node]) -> Amounts:
    return total(renamed(_in_cards(node), RENAMES) for node in nodes)


def _in_cards(node: Node) -> Amounts:
    """Its allocatable, but that slices of a GPU count as the cards that they make up."""
    if node.capacity is None or GPU not in node.capacity:
        return node.allocatable
    return {**node.allocatable, GPU: node.capacity[GPU]}


class Overlap(NamedTuple):
    first: Profile
    second: Profile
    nodes: tuple[str, ...]

    def __str__(self) -> str:
        return (
            f"profiles {self.first.key} and {self.second.key} overlap, so both pools count "
            f"{some_of(self.nodes)}"
        )


def overlaps(profiles: Iterable[Profile], nodes: Iterable[Node]) -> Iterator[Overlap]:
    everyone = list(nodes)
    pools = [(p, {n.name for n in everyone if selects(p.selector, n.labels)}) for p in profiles]
    for (first, ours), (second, theirs) in combinations(pools, 2):
        if both := ours & theirs:
            yield Overlap(first, second, tuple(sorted(both)))


def is_confined(placement: Placement, selector: Selector) -> bool:
    """Not so for a pod that was gated before its quota or its profile existed."""
    return all(set(selector) <= set(term) for term in placement.affinity or [()])
