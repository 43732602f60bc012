"""Owners and the pods that depend on them, kept joined as either changes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple

from quotagate.api.objects import PodObject
from quotagate.common.interning import shared
from quotagate.engine.model.objects import FINISHED, GangSpec, Pod
from quotagate.kube.resources import PODS, Resource
from quotagate.workloads import domains, hazards, keys
from quotagate.workloads.annotations import read_wishes
from quotagate.workloads.gang_counts import Addition, Additions
from quotagate.workloads.groups import KAI_POD_GROUPS, NO_GANG, VOLCANO_POD_GROUPS
from quotagate.workloads.kinds.ray import REDIS_CLEANUP
from quotagate.workloads.membership import Family, join, vetoed
from quotagate.workloads.model import Hazard, Owner, Reference, number_in
from quotagate.workloads.owner_relations import OwnerRelations, key_of, owner_key
from quotagate.workloads.parts import part_of, shaper
from quotagate.workloads.pod_links import Declared, Ties, read_ties
from quotagate.workloads.reader import WorkloadReader

# A TrainJob's pod has three. A forged cycle would have no end.
_MOST_OWNERS = 6
# What a pod gets from its owners, besides its quota.
INHERITED = (
    "gang",
    "gang_spec",
    "role",
    "leader",
    "queued_at",
    "max_run_time",
    "fragile",
    "restarted_by",
    "topologies",
    "ordinal",
    "replica",
    "top_owner",
)
_ALONE = Ties(stamped=True)


class Sight(Enum):
    """How a kind is seen, and so what it means that one object of it is not known."""

    # It is on its way, or it is gone.
    WATCHED = auto()
    # It will not come: the pod goes on without it.
    BLIND = auto()


class Risk(NamedTuple):
    namespace: str
    quota: str | None
    hazards: tuple[Hazard, ...]


@shared
def _risk(namespace: str, quota: str | None, hazards: tuple[Hazard, ...]) -> Risk:
    return Risk(namespace, quota, hazards)


@dataclass(slots=True)
class _Member:
    # As it was read, and as it is with its owners.
    base: Pod
    ties: Ties
    pod: Pod
    # The keys of all that it has looked for.
    links: tuple[str, ...] = ()
    addition: Addition | None = None
    # The owner that it has yet to see.
    missing: Reference | None = None
    has_been_whole: bool = False
    hazards: tuple[Hazard, ...] = ()
    risk: Risk | None = None


class Workloads:
    """Each change returns the pods that the engine must be told of again."""

    def __init__(
        self,
        reader: WorkloadReader,
        find_pod: Callable[[str], Pod | None],
        sight: Callable[[Resource, bool], Sight] = lambda *_: Sight.BLIND,
        find_group: Callable[[str], GangSpec | None] = lambda _: None,
    ) -> None:
        self.owners: dict[str, Owner] = {}
        # The `namespace/name` of the PodGroups for which `amended` has a new answer. Take them out.
        self.changed_groups: set[str] = set()
        # How many preemptible pods each is of, so that a job of many pods is looked at once.
        self.at_risk: Counter[Risk] = Counter()
        self._reader = reader
        self._kinds = reader.kinds
        self._find_pod = find_pod
        self._sight = sight
        self._find_group = find_group
        self._members: dict[str, _Member] = {}
        # By the key of an owner, the UID of a pod, or the key of a Spark application.
        self._linked: dict[str, dict[str, _Member]] = {}
        self._drivers: dict[str, str] = {}
        self._relations = OwnerRelations(reader.kinds, self._mark)
        self._additions = Additions()
        # The keys of the owners that have changed since their pods were joined.
        self.stale: dict[str, None] = {}
        self._layers: Mapping[str, str] = {}

    # Facts

    def set_owner(self, key: str, owner: Owner) -> list[Pod]:
        """A change of a known owner reaches its pods through `refresh`, as there may be many."""
        before, self.owners[key] = self.owners.get(key), owner
        if before is None or _what_pods_see(before) != _what_pods_see(owner):
            self._relations.replace(before, owner)
            if before is None or before.uid != owner.uid:
                return self._rejoin(self._under(key))
            self._mark(key)
        return []

    def remove_owner(self, key: str) -> list[Pod]:
        """Its pods keep what they had, for the short time that they have left."""
        self._relations.replace(self.owners.pop(key, None), None)
        return self._rejoin(self._under(key))

    def refresh(self) -> Iterator[list[Pod]]:
        """Joins the pods of the stale owners again. Facts may come between any two steps."""
        stale, self.stale = self.stale, {}
        for key in stale:
            for member in self._under(key):
                if self._members.get(member.base.uid) is member:
                    yield self._rejoin([member])

    def set_pod(self, pod: Pod, stored: PodObject) -> list[Pod]:
        """The first of the answer is the pod itself."""
        uid, member = pod.uid, self._members.get(pod.uid)
        ties = read_ties(stored, self._reader)
        if ties is None and member is None and uid not in self._linked:
            return [pod]
        if member is None:
            member = self._members[uid] = _Member(pod, ties or _ALONE, pod)
        member.base, member.ties = pod, ties or _ALONE
        before, links = _inheritance(member.pod), member.links
        self._join(member)
        others = [m for link in {*links} ^ {*member.links} if (m := self._parent_member(link))]
        if before != _inheritance(member.pod) or not links:
            others += self._children(member)
        changed = [each for each in self._rejoin(others) if each.uid != uid]
        return [member.pod, *changed]

    def remove_pod(self, uid: str) -> list[Pod]:
        if (member := self._members.pop(uid, None)) is None:
            return []
        links = member.links
        self._set_risk(member, None)
        self._link(member, ())
        self._set_addition(member, None)
        if (key := _spark_key(member.base)) and self._drivers.get(key) == uid:
            del self._drivers[key]
        return self._rejoin([self._members[link] for link in links if link in self._members])

    def regroup(self, key: str) -> list[Pod]:
        """Call when the PodGroup of KAI's or Kubernetes' with this `namespace/name` has changed."""
        return self._rejoin(self._under(_group_key(key)))

    def set_layers(self, layers: Mapping[str, str]) -> list[Pod]:
        """The node labels that stand for other projects' names of topology layers."""
        self._layers = layers
        return self._rejoin(list(self._members.values()))

    def reconsider(self, resource: Resource) -> list[Pod]:
        """Call when the sight of a kind may have changed."""

        def depends(member: _Member) -> bool:
            if resource == VOLCANO_POD_GROUPS:
                return bool(member.ties.declared and member.ties.declared.volcano)
            if resource == KAI_POD_GROUPS:
                return bool(member.ties.declared and member.ties.declared.kai)
            return member.missing is not None and member.missing.kind == resource.kind

        return self._rejoin(list(filter(depends, self._members.values())))

    # Readings

    def preview(self, pod: Pod, stored: PodObject) -> tuple[Pod, Reference | None]:
        """A pod that is not stored yet as it will be joined, and the owner that it lacks."""
        if (ties := read_ties(stored, self._reader)) is None:
            return pod, None
        member = _Member(pod, ties._replace(stamped=False), pod)
        self._resolve(member)
        return member.pod, member.missing

    def warnings_for(self, pod: Pod, stored: PodObject) -> list[str]:
        """About the annotations of a pod that is being created."""
        wishes = read_wishes(stored.metadata.annotations)
        if not wishes.topologies:
            return list(wishes.warnings)
        member = _Member(pod, read_ties(stored, self._reader) or _ALONE, pod)
        shaping = shaper(self._chain(member, member.ties.controller, [])[0])
        numbering = domains.numbering_of(pod, part_of(pod, shaping.layout) if shaping else None)
        return [
            *wishes.warnings,
            *domains.why_no_slices(wishes.topologies, numbering),
            *domains.unknown_levels(wishes.topologies, self._layers),
        ]

    def amended(self, key: str, spec: GangSpec) -> GangSpec:
        """A PodGroup's settings, with what only its members and their owners know."""
        return domains.spec_on_labels(self._additions.amend(key, spec), self._layers)

    def owners_of(self, uid: str) -> list[Owner]:
        """From its controller up to its top owner. A pod's children share its owners."""
        for _ in range(_MOST_OWNERS):
            if (member := self._members.get(uid)) is None:
                break
            if owners := self._chain(member, member.ties.controller, [])[0]:
                return owners
            uid = self._parent_uid(member) or ""
        return []

    def pods_of(self, owner: Owner) -> list[Pod]:
        """All that are under it, at any depth."""
        members = {m.base.uid: m for m in self._under(key_of(owner))}
        for member in list(members.values()):
            members.update((child.base.uid, child) for child in self._children(member))
        return [
            member.pod
            for uid, member in members.items()
            if any(each.uid == owner.uid for each in self.owners_of(uid))
        ]

    def some_pod_of(self, key: str) -> Pod | None:
        return next((member.pod for member in self._linked.get(key, {}).values()), None)

    def hazards_of(self, uid: str) -> tuple[Hazard, ...]:
        member = self._members.get(uid)
        return member.hazards if member else ()

    def missing(self, uid: str) -> Reference | None:
        member = self._members.get(uid)
        return member.missing if member else None

    def pods(self) -> Iterator[Pod]:
        """Those that do not stand alone."""
        return (member.pod for member in self._members.values())

    # Joining

    def _rejoin(self, members: list[_Member]) -> list[Pod]:
        changed: dict[str, Pod] = {}
        for _ in range(_MOST_OWNERS):
            children: list[_Member] = []
            for member in members:
                before = member.pod
                self._join(member)
                if member.pod != before:
                    changed[before.uid] = member.pod
                    children += self._children(member)
            if not (members := children):
                break
        return list(changed.values())

    def _join(self, member: _Member) -> None:
        base = member.base
        if (key := _spark_key(base)) and base.labels.get(keys.SPARK_ROLE) == "driver":
            self._drivers.setdefault(key, base.uid)
        links, addition = self._resolve(member)
        self._link(member, links)
        self._set_addition(member, addition)
        is_at_risk = member.hazards and base.preemptible
        risk = _risk(base.namespace, member.pod.quota, member.hazards) if is_at_risk else None
        self._set_risk(member, risk)

    def _resolve(self, member: _Member) -> tuple[tuple[str, ...], Addition | None]:
        base, ties = member.base, member.ties
        links: list[str] = []
        owners, missing = self._chain(member, ties.controller, links)
        if owners and base.labels.get(keys.RAY_NODE_TYPE) == REDIS_CLEANUP:
            # It runs when its RayJob has been deleted.
            missing = None
        declared, lacking = self._declared(member, links)
        parent, absent = self._parent(member, links)
        member.missing = missing = missing or lacking or absent
        if missing and member.has_been_whole:
            kept = member.pod
            member.pod = base._replace(**{name: getattr(kept, name) for name in INHERITED})
            member.pod = member.pod._replace(quota=base.quota or kept.quota)
        else:
            succeeded = self._relations.succeeded_under(shaper(owners))
            children = any(c.pod.quota == base.quota or not c.base.quota for c in self._kin(base))
            family = Family(owners, parent, children, declared, succeeded)
            member.pod = join(base, ties, family, self._kinds.infer_gangs)
            member.has_been_whole = not missing
            member.hazards = () if missing else self._hazards(member, family)
            if member.hazards:
                member.pod = member.pod._replace(fragile=True)
            if member.pod.gang and owners and (top := owners[-1]).kind.restarts:
                member.pod = member.pod._replace(
                    restarted_by=(key_of(top), number_in(base.labels, keys.LWS_GROUP_INDEX))
                )
        pod = member.pod = self._on_labels(member.pod)
        if missing:
            why = f"its owner {missing.kind}/{missing.name} has not been seen, or is gone"
            member.pod = vetoed(pod, why)
            return tuple(links), member.addition
        if pod.gang and not pod.gang_spec and succeeded:
            owner = owners[-1].uid if owners else ""
            return tuple(links), Addition(
                f"{pod.namespace}/{pod.gang}", owner, sum(succeeded.values())
            )
        return tuple(links), None

    def _hazards(self, member: _Member, family: Family) -> tuple[Hazard, ...]:
        pod, owners = member.pod, family.owners
        if pod.stage in FINISHED:
            return ()
        if owners:
            return tuple(hazards.of_owned_pod(pod, owners, self._relations.guests_of(owners[-1])))
        if member.ties.hazard:
            return (member.ties.hazard,)
        return tuple(hazards.of_bare_pod(pod, family.has_children))

    def _chain(
        self, member: _Member, reference: Reference | None, links: list[str]
    ) -> tuple[list[Owner], Reference | None]:
        owners: list[Owner] = []
        while reference and len(owners) < _MOST_OWNERS:
            if (kind := self._kinds.find(reference.api_version, reference.kind)) is None:
                break
            links.append(key := owner_key(kind.resource, member.base.namespace, reference.name))
            owner = self.owners.get(key)
            if owner is None or (reference.uid and owner.uid != reference.uid):
                return owners, reference if self._is_watched(kind.resource, member) else None
            owners.append(owner)
            reference = owner.controller
        return owners, None

    def _is_watched(self, resource: Resource, member: _Member) -> bool:
        """For a new pod, the kind's absence must be fresh news: its CRD may have just come."""
        return self._sight(resource, not member.has_been_whole) is Sight.WATCHED

    def _declared(
        self, member: _Member, links: list[str]
    ) -> tuple[Declared | None, Reference | None]:
        declared = member.ties.declared
        if declared and declared.volcano and not self._is_watched(VOLCANO_POD_GROUPS, member):
            return None, None
        if declared and (declared.kai or declared.native):
            return self._if_it_is_a_gang(member, declared, links), None
        if not (declared and declared.workload):
            return declared, None
        found, missing = self._chain(member, declared.workload, links)
        if found:
            for part in found[0].layout.parts:
                if part.name == declared.role and part.minimum:
                    return Declared(declared.name, GangSpec(part.minimum)), None
        return None, missing

    def _if_it_is_a_gang(
        self, member: _Member, declared: Declared, links: list[str]
    ) -> Declared | None:
        key = f"{member.base.namespace}/{declared.name}"
        links.append(_group_key(key))
        if (spec := self._find_group(key)) is None:
            return declared if declared.native or self._is_watched(KAI_POD_GROUPS, member) else None
        if spec.min_members > (1 if declared.kai else NO_GANG) or spec.group or spec.follows:
            return declared
        return declared._replace(yields=True) if spec.topologies or spec.leaves_whole else None

    def _parent_uid(self, member: _Member) -> str | None:
        base, controller = member.base, member.ties.controller
        if controller and controller.kind == "Pod":
            return controller.uid
        if base.labels.get(keys.SPARK_ROLE) == "executor":
            return self._drivers.get(_spark_key(base) or "")
        return None

    def _parent(self, member: _Member, links: list[str]) -> tuple[Pod | None, Reference | None]:
        base, controller = member.base, member.ties.controller
        if base.labels.get(keys.SPARK_ROLE) == "executor" and (key := _spark_key(base)):
            links.append(key)
        if not (uid := self._parent_uid(member)) or uid == base.uid:
            return None, None
        links.append(uid)
        known = self._members.get(uid)
        parent = known.pod if known else self._find_pod(uid)
        if parent and parent.namespace == base.namespace:
            return parent, None
        return None, controller if self._is_watched(PODS, member) else None

    def _parent_member(self, link: str) -> _Member | None:
        """A pod that stood alone becomes a member with its first child."""
        if link not in self._members and link in self._linked and (pod := self._find_pod(link)):
            self._members[link] = _Member(pod, _ALONE, pod)
        return self._members.get(link)

    def _kin(self, pod: Pod) -> Iterator[_Member]:
        """The pods that would die with it."""
        return (
            child
            for child in self._linked.get(pod.uid, {}).values()
            if child.base.namespace == pod.namespace and child.base.stage not in FINISHED
        )

    def _children(self, member: _Member) -> list[_Member]:
        base = member.base
        is_driver = base.labels.get(keys.SPARK_ROLE) == "driver"
        return self._under(base.uid) + self._under(_spark_key(base) if is_driver else None)

    def _under(self, key: str | None) -> list[_Member]:
        return list(self._linked[key].values()) if key and key in self._linked else []

    def _link(self, member: _Member, links: tuple[str, ...]) -> None:
        if links == member.links:
            return
        uid = member.base.uid
        for key in set(member.links).difference(links):
            del self._linked[key][uid]
            if not self._linked[key]:
                del self._linked[key]
        for key in links:
            self._linked.setdefault(key, {})[uid] = member
        member.links = links

    def _mark(self, key: str) -> None:
        if key in self._linked:
            self.stale[key] = None

    def _set_risk(self, member: _Member, risk: Risk | None) -> None:
        if old := member.risk:
            self.at_risk[old] -= 1
            if not self.at_risk[old]:
                del self.at_risk[old]
        if risk:
            self.at_risk[risk] += 1
            # One copy for all the pods of a job.
            member.hazards = risk.hazards
        member.risk = risk

    def _set_addition(self, member: _Member, addition: Addition | None) -> None:
        if addition != member.addition:
            for each, step in ((member.addition, -1), (addition, 1)):
                if each and self._additions.count(each, step):
                    self.changed_groups.add(each.group)
            member.addition = addition

    def _on_labels(self, pod: Pod) -> Pod:
        if pod.topologies:
            pod = pod._replace(topologies=domains.on_labels(pod.topologies, self._layers))
        spec = pod.gang_spec and domains.spec_on_labels(pod.gang_spec, self._layers)
        return pod if spec is pod.gang_spec else pod._replace(gang_spec=spec)


def _what_pods_see(owner: Owner) -> Owner:
    return replace(owner, suspended=False, halted=False, mark=None, groups=0)


def _inheritance(pod: Pod) -> tuple[object, ...]:
    return pod.quota, pod.gang, pod.gang_spec, pod.queued_at, pod.max_run_time, pod.topologies


def _group_key(group: str) -> str:
    return f"{group}/PodGroup"


def _spark_key(pod: Pod) -> str | None:
    application = pod.labels.get(keys.SPARK_APP)
    return f"{pod.namespace}/{application}/spark" if application else None
