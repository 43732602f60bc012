"""Writing ElasticQuotas and their policies as one QuotaTree."""

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy

from quotagate.api import keys
from quotagate.api.pools.profile import ROOT_MAX
from quotagate.api.quotas.quota import Quota, is_pod_resource, read_quota
from quotagate.api.trees.made import weight_of
from quotagate.api.trees.reading import MOST_WEIGHT, policy_amounts
from quotagate.api.trees.tree import read_tree
from quotagate.common.errors import InputError
from quotagate.common.names import NAMESPACE_NAME
from quotagate.common.quantities import ONE, Nanos, format_nanos
from quotagate.engine.model.amounts import FLAVOR_PREFIX
from quotagate.engine.model.objects import RESERVED_QUOTAS, namespaces_of
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, FLAVORS, QUOTA_POLICIES, QUOTA_TREES


def tree_manifest(name: str, quotas: Mapping[str, Json]) -> Json:
    return {
        "apiVersion": QUOTA_TREES.api_version,
        "kind": QUOTA_TREES.kind,
        "metadata": {"name": name},
        "spec": {"quotas": dict(quotas)},
    }


def short_amounts(nanos: Nanos) -> Json:
    """As people write them: a flavor by its name, and a whole number without quotes."""
    texts = {_short(name): format_nanos(name, amount) for name, amount in nanos.items()}
    return {name: int(text) if text.isdecimal() else text for name, text in texts.items()}


def as_one_tree(name: str, manifests: Sequence[Json], flavors: Mapping[str, str]) -> list[Json]:
    """The other objects, and then the tree. Raises InputError for what a tree cannot say."""
    of_kind: dict[str, list[Json]] = {ELASTIC_QUOTAS.kind: [], QUOTA_POLICIES.kind: []}
    others: list[Json] = []
    for manifest in manifests:
        is_reserved = manifest["metadata"].get("name") in RESERVED_QUOTAS
        (others if is_reserved else of_kind.get(manifest["kind"], others)).append(manifest)
    quotas = [read_quota(each, {}, True) for each in of_kind[ELASTIC_QUOTAS.kind]]
    policies = {each["metadata"]["name"]: each.get("spec") for each in of_kind[QUOTA_POLICIES.kind]}
    bound = {namespace for quota in quotas for namespace in namespaces_of(quota.spec)}
    entries = {quota.name: _entry(quota, policies.get(quota.name), bound) for quota in quotas}
    _keep_weights(quotas, entries)
    shared = {r for each in quotas for r in each.max if r not in each.spec.only_capped}
    # With no min anywhere, a tree would only cap these, and not share them out.
    for resource in sorted(shared.difference(*(each.min for each in quotas))):
        if not resource.startswith(FLAVOR_PREFIX):
            entries[quotas[0].name].setdefault("min", {})[resource] = 0
    given = {
        m["metadata"]["name"]: m["spec"]["resource"] for m in others if m["kind"] == FLAVORS.kind
    }
    tree = read_tree(name, {"quotas": entries}, {**flavors, **given})
    if tree.problems:
        raise InputError(f"--tree: {tree.problems[0].message}; leave it out to get ElasticQuotas")
    return [*others, tree_manifest(name, entries)]


def _entry(quota: Quota, policy: Json | None, bound: set[str]) -> Json:
    spec = quota.spec
    if spec.tree or quota.flag(keys.IS_ROOT):
        raise InputError(f"--tree: quota {quota.name} is in a node pool, and a tree has none")
    entry: Json = {"parent": spec.parent} if spec.parent else {}
    namespaces = [] if spec.is_parent else sorted(namespaces_of(spec))
    allowed = ["*"] if spec.open_to is None else sorted(spec.open_to.difference(namespaces))
    says_nothing = keys.NAMESPACES not in quota.annotations and set(allowed) <= {spec.namespace}
    if says_nothing and not namespaces and _is_free(quota.name, bound):
        # It would limit nobody, so it takes the namespace of its name, as any quota of a tree does.
        namespaces, allowed = [quota.name], [each for each in allowed if each != "default"]
    if not spec.is_parent and namespaces != [quota.name]:
        entry["namespaces"] = namespaces
    if allowed and not spec.is_parent:
        entry["allowedNamespaces"] = allowed
    limits = {name: most for name, most in quota.max.items() if most < ROOT_MAX * ONE}
    entry |= {field: short_amounts(n) for field, n in (("min", quota.min), ("max", limits)) if n}
    if not spec.lend:
        entry["lend"] = False
    if policy:
        entry["policy"] = policy = deepcopy(policy)
        for _, holder, key in policy_amounts(policy):
            holder[key] = {_short(name): amount for name, amount in holder[key].items()}
    return entry


def _is_free(namespace: str, bound: set[str]) -> bool:
    return namespace not in bound and bool(NAMESPACE_NAME.fullmatch(namespace))


def _keep_weights(quotas: Iterable[Quota], entries: Mapping[str, Json]) -> None:
    """Only where siblings differ, since a tree weighs them all alike."""
    families: dict[str | None, dict[str, Nanos]] = {}
    for quota in quotas:
        families.setdefault(quota.spec.parent, {})[quota.name] = weight_of(quota)
    for family in families.values():
        named = {resource for weights in family.values() for resource in weights}
        uneven = [r for r in sorted(named) if len({each.get(r) for each in family.values()}) > 1]
        for name, weights in family.items():
            if kept := {resource: weights[resource] for resource in uneven if resource in weights}:
                entries[name] |= _as_weights(kept, len(weights))


def _as_weights(kept: Nanos, resources: int) -> Json:
    first, *others = set(kept.values())
    is_plain = not others and len(kept) == resources and first % ONE == 0
    if is_plain and 1 <= first // ONE <= MOST_WEIGHT:
        return {"weight": first // ONE} if first != ONE else {}
    return {"weights": short_amounts(kept)}


def _short(key: str) -> str:
    """A flavor that is named like a resource keeps its prefix."""
    name = key.removeprefix(FLAVOR_PREFIX)
    return key if is_pod_resource(name) else name
