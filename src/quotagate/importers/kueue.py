"""Kueue's ClusterQueues and Cohorts, with their ResourceFlavors and LocalQueues."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec

from quotagate.api import keys
from quotagate.api.objects import Fields, Json, typed
from quotagate.api.pods.placement import LabelSelector
from quotagate.api.quotas.quota import EVERY_NAMESPACE
from quotagate.common.errors import InputError, quoted, within
from quotagate.common.quantities import ONE, parse_nanos, parse_non_negative, to_amount
from quotagate.engine.model.amounts import Amount
from quotagate.engine.model.objects import Flavor
from quotagate.engine.model.selectors import Selector, selects
from quotagate.files.sources import Source
from quotagate.importers.drafts import Draft
from quotagate.importers.fields import listed, metadata_of, read
from quotagate.importers.kueue_amounts import Labels, Member, size
from quotagate.importers.kueue_names import Charged, Names

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_STATES = {"None": None, "Hold": "Paused", "HoldAndDrain": "Draining"}
_INSTEAD = {
    "flavorFungibility": "a flavor that is free within min comes first, then one to borrow",
    "admissionChecks": "write a plug-in with a check",
    "admissionChecksStrategy": "write a plug-in with a check",
    "admissionScope": "see members in a QuotaPolicy, and --usage-half-life",
    "concurrentAdmissionPolicy": "a running job never moves to another flavor",
    "nodeTaints": "the taints on the nodes themselves count",
    "tolerations": "none is added to pods, so each needs its own",
    "topologyName": "a gang names a node label in the annotation quotagate.io/topology",
}


class _Resource(Fields):
    name: str
    nominal_quota: Any = 0
    borrowing_limit: Any = None
    lending_limit: Any = None


class _FlavorQuotas(Fields):
    name: str = ""
    resources: tuple[_Resource, ...] = ()


class _Group(Fields):
    # Each flavor lists the same.
    covered_resources: Any = None
    flavors: tuple[_FlavorQuotas, ...] = ()


class _FairSharing(Fields):
    weight: Any = 1


class _Spec(Fields):
    resource_groups: tuple[_Group, ...] = ()
    fair_sharing: _FairSharing = msgspec.field(default_factory=_FairSharing)
    namespace_selector: LabelSelector | None = None
    queueing_strategy: str = ""
    stop_policy: str = "None"
    preemption: Json = msgspec.field(default_factory=dict)
    # The first two are a ClusterQueue's and the next two a Cohort's, by API version.
    cohort: str = ""
    cohort_name: str = ""
    parent: str = ""
    parent_name: str = ""


class _Queue(Fields):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _LocalSpec(Fields):
    cluster_queue: str = ""
    stop_policy: str = "None"


class _LocalQueue(Fields):
    spec: _LocalSpec = msgspec.field(default_factory=_LocalSpec)


class _FlavorSpec(Fields):
    node_labels: dict[str, str | bool | int] = msgspec.field(default_factory=dict)


class _ResourceFlavor(Fields):
    spec: _FlavorSpec = msgspec.field(default_factory=_FlavorSpec)


class _Namespaces:
    """By label too, since each of thousands of queues may have a selector."""

    def __init__(self, sources: Iterable[Source]) -> None:
        self.labels = {n.name: metadata_of(n).labels | {_NAMESPACE_NAME: n.name} for n in sources}
        self._having: dict[tuple[str, str], set[str]] = defaultdict(set)
        for name, labels in self.labels.items():
            for pair in labels.items():
                self._having[pair].add(name)

    def selected_by(self, selector: Selector) -> list[str]:
        listing = (each for each in selector if each.operator == "In")
        named = ({n for v in each.values for n in self._having[each.key, v]} for each in listing)
        candidates: Collection[str] = min(named, key=len, default=self.labels)
        return sorted(name for name in candidates if selects(selector, self.labels[name]))


def convert_kueue(
    sources: Sequence[Source],
    configurations: Sequence[Source],
    namespaces: Sequence[Source],
    namespace: str,
    notes: list[str],
) -> tuple[list[Draft], list[Flavor]]:
    names = Names(configurations, set(_covered(sources)))
    notes += names.notes
    queues: dict[str, Member] = {}
    cohorts: dict[str, Member] = {}
    labels: dict[str, Labels] = {}
    served: dict[str, set[str]] = defaultdict(set)
    known = _Namespaces(namespaces)
    evicts = False
    for source in sources:
        said: list[str] = []
        with within(source.place):
            if source.kind == "ResourceFlavor":
                given = read(source, _ResourceFlavor, notes, _INSTEAD).spec.node_labels
                labels[source.name] = tuple(sorted((k, _text(v)) for k, v in given.items()))
            elif source.kind == "LocalQueue":
                local = read(source, _LocalQueue, notes).spec
                served[source.namespace].add(local.cluster_queue)
                if local.stop_policy != "None":
                    said.append("stopPolicy has no equivalent: only a whole quota can be paused")
            else:
                spec = read(source, _Queue, notes, _INSTEAD).spec
                member = _member(source, spec, namespace, names)
                (cohorts if member.draft.is_parent else queues)[source.name] = member
                said += _losses(spec, names)
                if not member.draft.is_parent:
                    said += _admit_namespaces(member.draft, spec.namespace_selector, known)
                evicts |= _evicts(spec)
        notes += (f"{source.place}: {note}" for note in said)
    trees = _trees(queues, cohorts, namespace)
    flavors = size(trees, labels, notes)
    for top in (tree[0] for tree in trees):
        named = sorted({resource for _, resource in top.nominal})
        others = f"anything but {listed(named)}" if named else "anything"
        notes.append(
            f"{top.draft.name}: Kueue by default admits no pod that asks for {others}; "
            "here a resource that no max names is not limited"
        )
    used = {flavor for tree in trees for flavor, _ in tree[0].nominal}
    if missing := sorted(used - labels.keys()):
        notes.append(
            f"give the ResourceFlavors {listed(missing)} too: without their nodeLabels, "
            "flavors are added up and pods may use any node"
        )
    if plain := sorted(n for n in labels if labels[n] not in {f.node_labels for f in flavors}):
        notes.append(f"no Flavor is made of the ResourceFlavors {listed(plain)}")
    _bind(queues, served, notes)
    _admit_the_served(queues, served, notes)
    if queues and not evicts:
        notes.append(
            "no ClusterQueue turns preemption on, so Kueue evicts nobody; quotagate evicts "
            "borrowers and lower priorities, unless you run it with --reclaim off"
        )
    return [tree[0].draft for tree in trees], flavors


def _covered(sources: Iterable[Source]) -> Iterator[str]:
    for source in sources:
        if source.kind in ("ClusterQueue", "Cohort"):
            with within(source.place):
                _refuse_old_version(source)
                spec = typed(source.manifest, _Queue).spec
            yield from (each.name for _, each in _resources(spec))


def _refuse_old_version(source: Source) -> None:
    """Its amounts are in other fields, so it would become a quota that limits nothing."""
    version = source.manifest["apiVersion"].rpartition("/")[2]
    if source.kind == "ClusterQueue" and version.startswith("v1alpha"):
        raise InputError(f"apiVersion: {version} cannot be read; export it as v1beta1 or v1beta2")


def _text(value: str | bool | int) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _member(source: Source, spec: _Spec, namespace: str, names: Names) -> Member:
    draft = Draft(source.name, namespace, is_parent=source.kind == "Cohort")
    with within("spec.fairSharing.weight"):
        weight = max(parse_nanos(spec.fair_sharing.weight), 0)
    if spec.stop_policy not in _STATES:
        raise InputError(f"spec.stopPolicy: {quoted(spec.stop_policy)} is not {listed([*_STATES])}")
    if state := _STATES[spec.stop_policy]:
        draft.policy["state"] = state
    member = Member(
        draft, spec.cohort or spec.cohort_name or spec.parent or spec.parent_name, weight
    )
    for flavor, each in _resources(spec):
        for amounts, field, value in (
            (member.nominal, "nominalQuota", each.nominal_quota),
            (member.borrowing, "borrowingLimit", each.borrowing_limit),
            (member.lending, "lendingLimit", each.lending_limit),
        ):
            if value is None:
                continue
            for charged in names.charged(each.name):
                with within(field):
                    amount = _amount(each.name, value, charged)
                slot = flavor, charged.resource
                amounts[slot] = amounts.get(slot, 0) + amount
    return member


def _amount(name: str, value: object, charged: Charged) -> Amount:
    nanos = parse_non_negative({name: value})[name]
    if charged.rate == ONE:
        return to_amount(charged.resource, nanos)
    # Rounded down: a part of a device that the quota covers is no device.
    return nanos * to_amount(charged.resource, ONE) // charged.rate


def _resources(spec: _Spec) -> list[tuple[str, _Resource]]:
    return [
        (f.name, r) for group in spec.resource_groups for f in group.flavors for r in f.resources
    ]


def _evicts(spec: _Spec) -> bool:
    policies = (v.get("policy") if isinstance(v, dict) else v for v in spec.preemption.values())
    return any(policy not in (None, "Never") for policy in policies)


def _losses(spec: _Spec, names: Names) -> Iterator[str]:
    if _evicts(spec):
        yield "preemption has no equivalent: --reclaim and --displace apply to every quota"
    if counted := {each.name for _, each in _resources(spec) if not names.charged(each.name)}:
        yield f"a quota on {listed(sorted(counted))} has no equivalent: no pod asks for that"
    if spec.queueing_strategy == "StrictFIFO":
        yield "StrictFIFO has no equivalent: small pods pass a blocked one until --hold-after"


def _admit_namespaces(
    draft: Draft, selector: LabelSelector | None, known: _Namespaces
) -> Iterator[str]:
    match selector and selector.selector():
        case None:
            draft.allowed_namespaces = []
            yield (
                "it has no namespaceSelector, so Kueue admits nothing to it; "
                "only namespaces that a LocalQueue binds may use the quota"
            )
        case ():
            draft.allowed_namespaces = [EVERY_NAMESPACE]
        case [(key, "In", names)] if key == _NAMESPACE_NAME:
            draft.allowed_namespaces = sorted(names)
        case tuple() as wanted if known.labels:
            draft.allowed_namespaces = known.selected_by(wanted)
            yield "namespaceSelector became a list of the namespaces that match it today"
        case _:
            yield (
                "namespaceSelector is on labels, so only the namespaces of its LocalQueues may use "
                f"the quota: give the Namespaces too, or list them in {keys.ALLOWED_NAMESPACES}"
            )


def _trees(
    queues: dict[str, Member], cohorts: dict[str, Member], namespace: str
) -> list[list[Member]]:
    for member in [*cohorts.values(), *queues.values()]:
        if member.cohort:
            implied = Member(Draft(member.cohort, namespace, is_parent=True))
            cohorts.setdefault(member.cohort, implied).draft.children.append(member.draft)
    unreached = {member.draft: member for member in (*cohorts.values(), *queues.values())}
    tops = [member.draft for member in unreached.values() if not member.cohort]
    trees = [[unreached.pop(draft) for draft in top.subtree()] for top in tops]
    if names := sorted(member.draft.name for member in unreached.values()):
        raise InputError(f"the cohorts above {listed(names)} form a cycle")
    return trees


def _bind(queues: dict[str, Member], served: dict[str, set[str]], notes: list[str]) -> None:
    for namespace, names in sorted(served.items()):
        member = queues.get(min(names)) if len(names) == 1 else None
        allowed = member.draft.allowed_namespaces if member else None
        if member is None:
            why = f"its LocalQueues lead to {listed(sorted(names))}"
        elif allowed and namespace not in allowed and EVERY_NAMESPACE not in allowed:
            why = f"the namespaceSelector of {member.draft.name} does not select it"
        else:
            member.draft.namespaces.append(namespace)
            continue
        notes.append(f"namespace {namespace} is not bound: {why}")
    if queues:
        notes.append(
            "every pod of a bound namespace is charged, queued or not; any other pod names its "
            f"quota in the label {keys.QUOTA_NAME}, in place of kueue.x-k8s.io/queue-name"
        )


def _admit_the_served(
    queues: dict[str, Member], served: dict[str, set[str]], notes: list[str]
) -> None:
    """Where the selector gave no list: a namespace reaches a ClusterQueue by a LocalQueue."""
    users: dict[str, list[str]] = defaultdict(list)
    for namespace, names in sorted(served.items()):
        for name in names:
            users[name].append(namespace)
    for name, member in queues.items():
        allowed = member.draft.allowed_namespaces
        if allowed is None or (served and allowed == [EVERY_NAMESPACE]):
            member.draft.allowed_namespaces = users[name]
    if any(member.draft.allowed_namespaces == [EVERY_NAMESPACE] for member in queues.values()):
        notes.append(
            "a quota whose namespaceSelector is empty is open to every namespace; give the "
            "LocalQueues too, and it is open only to theirs"
        )
