"""From a QuotaTree to the ElasticQuotas and QuotaPolicies that it stands for."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from quotagate.api import keys
from quotagate.api.annotations import format_json
from quotagate.api.policies.policy import read_policy
from quotagate.api.pools.profile import ROOT_MAX
from quotagate.api.quotas.quota import Problem
from quotagate.api.quotas.rules import MAX_QUOTAS
from quotagate.api.trees.reading import (
    Entry,
    FlavorResources,
    policy_amounts,
    read_entry,
)
from quotagate.common.errors import InputError, did_you_mean, quoted
from quotagate.common.names import NAMESPACE_NAME
from quotagate.common.quantities import ONE, Nanos, format_nanos
from quotagate.engine.model.amounts import FLAVOR_PREFIX, add_to
from quotagate.engine.model.objects import MAX_DEPTH, ROOT_QUOTA
from quotagate.engine.model.wording import some_of
from quotagate.kube.objects import Json
from quotagate.kube.resources import ELASTIC_QUOTAS, QUOTA_POLICIES

MALFORMED = "tree-malformed"
_NO_LIMIT = ROOT_MAX * ONE


class TreeQuota(NamedTuple):
    """An entry, with all that the rest of the tree says about it."""

    tree: str
    name: str
    entry: Entry
    is_parent: bool
    namespaces: tuple[str, ...]
    min: Nanos
    max: Nanos
    only_capped: tuple[str, ...]

    def manifest(self, namespace: str, kept_weight: Nanos | None = None) -> Json:
        """`kept_weight` is that of the quota which it has adopted."""
        entry = self.entry
        labels = {
            keys.MADE_FROM: self.tree,
            keys.PARENT: entry.parent or ROOT_QUOTA,
            keys.IS_PARENT: str(self.is_parent).lower(),
            keys.ALLOW_LENT: str(entry.lend).lower(),
        }
        weights = dict.fromkeys(self.max, (entry.weight or 1) * ONE)
        weights |= {**((kept_weight or {}) if entry.weight is None else {}), **entry.weights}
        lists = {
            keys.NAMESPACES: None if self.is_parent else self.namespaces,
            keys.ALLOWED_NAMESPACES: entry.allowed_namespaces,
            keys.ONLY_CAPPED: self.only_capped or None,
            keys.SHARED_WEIGHT: _quantities({name: weights[name] for name in self.max}),
        }
        annotations = {key: format_json(each) for key, each in lists.items() if each is not None}
        metadata = {"name": self.name, "namespace": namespace, "labels": labels}
        return {
            "apiVersion": ELASTIC_QUOTAS.api_version,
            "kind": ELASTIC_QUOTAS.kind,
            "metadata": metadata | {"annotations": annotations},
            "spec": {"min": _quantities(self.min), "max": _quantities(self.max)},
        }

    def policy_manifest(self, namespace: str) -> Json | None:
        if self.entry.policy is None:
            return None
        labels = {keys.MADE_FROM: self.tree}
        return {
            "apiVersion": QUOTA_POLICIES.api_version,
            "kind": QUOTA_POLICIES.kind,
            "metadata": {"name": self.name, "namespace": namespace, "labels": labels},
            "spec": self.entry.policy,
        }


class Tree(NamedTuple):
    # Parents first. Empty if there is any problem.
    quotas: Mapping[str, TreeQuota]
    problems: list[Problem]


def problem(rule: str, quota: str, cause: str) -> Problem:
    """`cause` begins with the field, if it is about one."""
    return Problem(rule, quota, cause, "quota")


def read_tree(name: str, spec: object, flavors: FlavorResources) -> Tree:
    """Pure, and the same for the leader and for every command. It never raises."""
    if fault := _fault_of_whole(name, spec):
        return Tree({}, [Problem(MALFORMED, "", fault)])
    assert isinstance(spec, dict)
    entries, problems = {}, []
    for key, written in spec["quotas"].items():
        try:
            entries[str(key)] = entry = read_entry(str(key), written, flavors)
            _check_policy(entry.policy)
        except InputError as error:
            problems.append(problem(MALFORMED, str(key), str(error)))
    if problems:
        return Tree({}, problems)
    order, problems = _parents_first(entries)
    if problems:
        return Tree({}, problems)
    quotas = _completed(name, {each: entries[each] for each in order}, flavors)
    problems = [*_namespace_problems(quotas), *_amount_problems(quotas, flavors)]
    return Tree({} if problems else quotas, problems)


def _fault_of_whole(name: str, spec: object) -> str | None:
    if len(name) > 63:
        return "metadata.name: it may have 63 characters at most"
    if not isinstance(spec, dict):
        return "spec.quotas is missing"
    if stray := next((str(key) for key in spec if key != "quotas"), None):
        return f"spec: {quoted(stray)} is not a field; quotas go under spec.quotas"
    if not isinstance(quotas := spec.get("quotas"), dict):
        return "spec.quotas must be a map from each quota's name to its settings, with no dashes"
    if len(quotas) > MAX_QUOTAS:
        return f"spec.quotas has {len(quotas)} quotas, and the limit is {MAX_QUOTAS}"
    return None


def _check_policy(policy: Json | None) -> None:
    try:
        read_policy({"metadata": {}, "spec": policy}, {})
    except InputError as error:
        raise InputError("policy" + str(error).removeprefix("spec")) from None


def _parents_first(entries: Mapping[str, Entry]) -> tuple[list[str], list[Problem]]:
    children: dict[str | None, list[str]] = {}
    problems: list[Problem] = []
    for name, entry in entries.items():
        children.setdefault(entry.parent, []).append(name)
        if entry.parent is not None and entry.parent not in entries:
            # Finding a like name takes time, and one hint is enough.
            hint = "" if problems else did_you_mean(entry.parent, entries)
            cause = f"parent: the tree has no quota {quoted(entry.parent)}{hint}"
            problems.append(problem("parent-missing", name, cause))
    order, level = [], children.get(None, [])
    for _ in range(MAX_DEPTH):
        order += level
        level = [child for name in level for child in children.get(name, ())]
    if level:
        cause = f"parent: the tree would be deeper than the limit of {MAX_DEPTH} levels"
        problems.append(problem("too-deep", level[0], cause))
    elif not problems and len(order) < len(entries):
        cycle = _cycle_above(min(entries.keys() - order), entries)
        cause = f"parent: these would be each other's parents: {some_of(cycle, 8)}"
        problems.append(problem("cycle", cycle[0], cause))
    return order, problems


def _cycle_above(name: str, entries: Mapping[str, Entry]) -> list[str]:
    line: dict[str, int] = {}
    while name not in line:
        line[name] = len(line)
        name = entries[name].parent or ""
    return list(line)[line[name] :]


def _completed(
    tree: str, entries: Mapping[str, Entry], flavors: FlavorResources
) -> dict[str, TreeQuota]:
    named, guaranteed = _resources(entries, flavors)
    no_limits, no_mins = dict.fromkeys(named, _NO_LIMIT), dict.fromkeys(guaranteed, 0)
    only_capped = tuple(name for name in named if name not in no_mins)
    of_children: dict[str | None, dict[str, int]] = {}
    quotas = {}
    for name, entry in reversed(list(entries.items())):
        minimum = no_mins | of_children.get(name, {}) | dict(entry.min)
        for resource, amount in _flavor_sums(minimum, flavors).items():
            if resource not in entry.min:
                minimum[resource] = max(minimum[resource], amount)
        add_to(of_children.setdefault(entry.parent, {}), minimum)
        is_parent = name in of_children
        own = () if is_parent else (name,)
        namespaces = own if entry.namespaces is None else entry.namespaces
        maximum = no_limits | dict(entry.max)
        quotas[name] = TreeQuota(
            tree, name, entry, is_parent, namespaces, minimum, maximum, only_capped
        )
    return dict(reversed(quotas.items()))


def _resources(
    entries: Mapping[str, Entry], flavors: FlavorResources
) -> tuple[list[str], list[str]]:
    """Those that are named anywhere, and those that have a min anywhere."""
    named, guaranteed = set[str](), set[str]()
    for entry in entries.values():
        named.update(entry.min, entry.max)
        guaranteed.update(entry.min)
        for _, holder, key in policy_amounts(entry.policy) if entry.policy else ():
            named.update(holder[key])
            guaranteed.update(holder[key] if key == "min" else ())

    def plain(names: set[str]) -> list[str]:
        return sorted({_resource_of(name, flavors) or name for name in names})

    return plain(named), plain(guaranteed)


def _resource_of(key: str, flavors: FlavorResources) -> str | None:
    """None unless it is a flavor's key."""
    return flavors[key.removeprefix(FLAVOR_PREFIX)] if key.startswith(FLAVOR_PREFIX) else None


def _flavor_sums(amounts: Nanos, flavors: FlavorResources) -> dict[str, int]:
    sums: dict[str, int] = {}
    for key, amount in amounts.items():
        if resource := _resource_of(key, flavors):
            sums[resource] = sums.get(resource, 0) + amount
    return sums


def _namespace_problems(quotas: Mapping[str, TreeQuota]) -> Iterator[Problem]:
    takers: dict[str, str] = {}
    for name, quota in quotas.items():
        if quota.is_parent and (quota.namespaces or quota.entry.allowed_namespaces):
            cause = "namespaces: it is a parent and takes no pods, so give them to a child"
            yield problem("parent-has-namespaces", name, cause)
            continue
        for namespace in quota.namespaces:
            if not NAMESPACE_NAME.fullmatch(namespace):
                cause = "namespaces: no namespace can have its name, so list those that it takes"
                yield problem(MALFORMED, name, cause)
            elif (first := takers.setdefault(namespace, name)) != name:
                cause = f"namespaces: quota {first} takes namespace {namespace} too"
                yield problem("namespace-taken", name, cause)


def _amount_problems(
    quotas: Mapping[str, TreeQuota], flavors: FlavorResources
) -> Iterator[Problem]:
    if quotas and not next(iter(quotas.values())).max:
        yield Problem(MALFORMED, "", "spec.quotas: no min or max is set, so it limits nothing")
    of_children: dict[str | None, dict[str, int]] = {}
    for quota in quotas.values():
        add_to(of_children.setdefault(quota.entry.parent, {}), quota.min)
    for name, quota in quotas.items():
        for excess in _excesses(of_children.get(name, {}), quota.min):
            cause = f"min: its children's add up to more than its own: {excess}"
            yield problem("children-min-above-own", name, cause)
        for excess in _excesses(_flavor_sums(quota.min, flavors), quota.min):
            cause = f"min: its flavors' add up to more than that of their resource: {excess}"
            yield problem("flavor-mins-above-min", name, cause)
        for excess in _excesses(quota.min, quota.max):
            counted = ", counting its children's and its flavors'," * (quota.min != quota.entry.min)
            yield problem("min-above-max", name, f"max: its min{counted} is above that: {excess}")
        for key in quota.entry.weights.keys() - quota.max.keys():
            cause = f"weights: {key} is a flavor without a max here, or in no min or max"
            yield problem(MALFORMED, name, cause)


def _excesses(amounts: Nanos, limits: Nanos) -> Iterator[str]:
    for key, amount in amounts.items():
        if amount > limits.get(key, amount):
            figures = f"{format_nanos(key, amount)} > {format_nanos(key, limits[key])}"
            yield f"{key.removeprefix(FLAVOR_PREFIX)} {figures}"


def _quantities(nanos: Nanos) -> dict[str, str]:
    return {name: format_nanos(name, amount) for name, amount in nanos.items()}
