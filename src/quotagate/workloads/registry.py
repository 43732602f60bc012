"""Owners and the pods that depend on them, kept joined as either changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from enum import Enum, auto

from quotagate.api.objects import PodObject
from quotagate.engine.model.amounts import count_in
from quotagate.engine.model.objects import GangSpec, Pod
from quotagate.kube.resources import Resource
from quotagate.workloads import domains, hazards, keys
from quotagate.workloads.annotations import read_wishes
from quotagate.workloads.gang_counts import Additions, addition_of
from quotagate.workloads.groups import KAI_POD_GROUPS, VOLCANO_POD_GROUPS
from quotagate.workloads.index import Index, Member, group_key
from quotagate.workloads.lookup import MOST_OWNERS, Lookup
from quotagate.workloads.membership import Family, can_wait, join, vetoed, why_no_gang
from quotagate.workloads.model import Hazard, Owner, Reference, number_in
from quotagate.workloads.owner_relations import OwnerRelations, key_of
from quotagate.workloads.plain_owners import Orders, PlainOwners
from quotagate.workloads.pod_links import Ties, read_ties
from quotagate.workloads.reader import WorkloadReader
from quotagate.workloads.stops import advice, stopped, way_back
from quotagate.workloads.targets import Target

# What a pod gets from its owners, besides its quota.
INHERITED = (
    "gang",
    "gang_spec",
    "role",
    "leader",
    "queued_at",
    "queue_priority",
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


class Workloads:
    """Each change returns the pods that the engine must be told of again."""

    def __init__(
        self,
        reader: WorkloadReader,
        find_pod: Callable[[str], Pod | None],
        sight: Callable[[Resource, bool], Sight],
        find_group: Callable[[str], GangSpec | None] = lambda _: None,
    ) -> None:
        self._reader, self._find_pod, self._sight = reader, find_pod, sight
        self._index = Index()
        self._plain = PlainOwners(find_pod)
        self._relations = OwnerRelations(reader.kinds, self._mark)
        self._lookup = Lookup(
            reader.kinds, self._index, self._relations, find_pod, find_group, self._is_watched
        )
        self.owners, self._members = self._index.owners, self._index.members
        # The `namespace/name` of the PodGroups for which `amended` has a new answer. Take them out.
        self.changed_groups: set[str] = set()
        self._additions = Additions(self.changed_groups.add)
        # How many preemptible pods each is of, so that a job of many pods is looked at once.
        self.at_risk: dict[hazards.Risk, int] = {}
        # The keys of the owners that have changed since their pods were joined.
        self.stale: dict[str, None] = {}
        self._layers: Mapping[str, str] = {}

    # Facts

    def set_owner(self, key: str, owner: Owner) -> list[Pod]:
        """A change of a known owner reaches its pods through `refresh`, as there may be many."""
        before, self.owners[key] = self.owners.get(key), owner
        if before is None or _what_pods_see(before) != _what_pods_see(owner):
            self._relations.replace(before, owner)
            # A stop cannot wait: its pod is evicted next, and no waiting sibling may get the room.
            is_news = before is not None and way_back(owner) and not way_back(before)
            if before is None or before.uid != owner.uid or is_news:
                return self._rejoin(self._index.under(key))
            self._mark(key)
        return []

    def remove_owner(self, key: str) -> list[Pod]:
        """Its pods keep what they had, for the short time that they have left."""
        self._relations.replace(self.owners.pop(key, None), None)
        return self._rejoin(self._index.under(key))

    def set_orders(self, target: Target, orders: Orders) -> list[Pod]:
        """For a Deployment, ReplicaSet or DaemonSet."""
        pods = self._plain.set_orders(target, orders)
        alone = [self._ordered(pod, ()) for pod in pods if pod.uid not in self._members]
        return alone + self._rejoin([self._members[p.uid] for p in pods if p.uid in self._members])

    def refresh(self) -> Iterator[list[Pod]]:
        """Joins the pods of the stale owners again. Facts may come between any two steps."""
        stale, self.stale = self.stale, {}
        for key in stale:
            for member in self._index.under(key):
                if self._members.get(member.base.uid) is member:
                    yield self._rejoin([member])

    def set_pod(self, pod: Pod, stored: PodObject) -> list[Pod]:
        """The first of the answer is the pod itself."""
        uid, member = pod.uid, self._members.get(pod.uid)
        ties = read_ties(stored, self._reader)
        self._plain.set_pod(pod)
        if ties is None and member is None and uid not in self._index.linked:
            return [self._ordered(pod, ())]
        if member is None:
            member = self._members[uid] = Member(pod, ties or _ALONE, pod)
        member.base, member.ties = pod, ties or _ALONE
        before, links = _inheritance(member.pod), member.links
        self._join(member)
        others = [m for link in {*links} ^ {*member.links} if (m := self._parent_member(link))]
        if before != _inheritance(member.pod) or not links:
            others += self._index.children(member)
        changed = [each for each in self._rejoin(others) if each.uid != uid]
        return [member.pod, *changed]

    def remove_pod(self, uid: str) -> list[Pod]:
        self._plain.remove_pod(uid)
        if (member := self._members.get(uid)) is None:
            return []
        links = member.links
        self._index.remove(member)
        self._set_risk(member, None)
        self._additions.replace(member.addition, None)
        return self._rejoin([self._members[link] for link in links if link in self._members])

    def regroup(self, key: str) -> list[Pod]:
        """Call when the PodGroup of KAI's or Kubernetes' with this `namespace/name` has changed."""
        return self._rejoin(self._index.under(group_key(key)))

    def set_layers(self, layers: Mapping[str, str]) -> list[Pod]:
        """The node labels that stand for other projects' names of topology layers."""
        self._layers = layers
        return self._rejoin(list(self._members.values()))

    def reconsider(self, resource: Resource) -> list[Pod]:
        """Call when the sight of a kind may have changed."""
        project = {VOLCANO_POD_GROUPS: "Volcano", KAI_POD_GROUPS: "KAI"}.get(resource)

        def depends(member: Member) -> bool:
            if project:
                return bool(member.ties.declared and member.ties.declared.project == project)
            return member.missing is not None and member.missing.kind == resource.kind

        return self._rejoin(list(filter(depends, self._members.values())))

    # Readings

    def preview(self, pod: Pod, stored: PodObject) -> tuple[Pod, Reference | None]:
        """A pod that is not stored yet as it will be joined, and the owner that it lacks."""
        if (ties := read_ties(stored, self._reader)) is None:
            return self._ordered(pod, (), is_new=True), None
        member = Member(pod, ties._replace(stamped=False), pod)
        owners = self._resolve(member, []).owners
        return self._ordered(member.pod, owners, is_new=True), member.missing

    def warnings_for(self, pod: Pod, stored: PodObject) -> list[str]:
        """About the annotations of a pod that is being created."""
        wishes = read_wishes(stored.metadata.annotations)
        if not wishes.topologies:
            return list(wishes.warnings)
        member = Member(pod, read_ties(stored, self._reader) or _ALONE, pod)
        owners = self._lookup.owners(member)
        return [*wishes.warnings, *domains.without_effect(pod, wishes, owners, self._layers)]

    def amended(self, key: str, spec: GangSpec) -> GangSpec:
        """A PodGroup's settings, with what only its members and their owners know."""
        return domains.spec_on_labels(self._additions.amend(key, spec), self._layers)

    def owners_of(self, uid: str) -> list[Owner]:
        """From its controller up to its top owner. A pod's children share its owners."""
        for _ in range(MOST_OWNERS):
            if (member := self._members.get(uid)) is None:
                break
            if owners := self._lookup.owners(member):
                return owners
            uid = self._index.parent_uid(member) or ""
        return []

    def pods_of(self, owner: Owner) -> list[Pod]:
        """All that are under it, at any depth."""
        members = {m.base.uid: m for m in self._index.under(key_of(owner))}
        for member in list(members.values()):
            members.update((child.base.uid, child) for child in self._index.children(member))
        return [
            member.pod
            for uid, member in members.items()
            if any(each.uid == owner.uid for each in self.owners_of(uid))
        ]

    def why_no_gang(self, uid: str) -> str | None:
        member = self._members.get(uid)
        return why_no_gang(member.pod, self._lookup.owners(member)) if member else None

    def some_pod_of(self, key: str) -> Pod | None:
        return next((member.pod for member in self._index.linked.get(key, {}).values()), None)

    def hazards_of(self, uid: str) -> tuple[Hazard, ...]:
        member = self._members.get(uid)
        return member.hazards if member else ()

    def missing(self, uid: str) -> Reference | None:
        member = self._members.get(uid)
        return member.missing if member else None

    # Joining

    def _rejoin(self, members: list[Member]) -> list[Pod]:
        changed: dict[str, Pod] = {}
        for _ in range(MOST_OWNERS):
            children: list[Member] = []
            for member in members:
                before = member.pod
                self._join(member)
                if member.pod != before:
                    changed[before.uid] = member.pod
                    children += self._index.children(member)
            if not (members := children):
                break
        return list(changed.values())

    def _join(self, member: Member) -> None:
        self._index.note_driver(member.base)
        links: list[str] = []
        family = self._resolve(member, links)
        self._index.link(member, tuple(links))
        if not member.missing:
            addition = addition_of(member.pod, family.owners, family.succeeded)
            self._additions.replace(member.addition, addition)
            member.addition = addition
        self._set_risk(member, hazards.risk_of(member.pod, member.hazards))

    def _resolve(self, member: Member, links: list[str]) -> Family:
        """Changes nothing but the member."""
        base, kept = member.base, member.pod
        family, missing = self._lookup.family(member, links)
        if missing and member.has_been_whole:
            inherited = {name: getattr(kept, name) for name in INHERITED}
            pod = base._replace(quota=base.quota or kept.quota, **inherited)
        else:
            pod = join(base, member.ties, family, self._reader.kinds.infer_gangs)
            member.has_been_whole = not missing
            member.hazards = () if missing else self._hazards(pod, member.ties, family)
            if member.hazards:
                pod = pod._replace(fragile=True)
            if pod.gang and family.owners and (top := family.owners[-1]).kind.restarts:
                group = number_in(base.labels, keys.LWS_GROUP_INDEX)
                pod = pod._replace(restarted_by=(key_of(top), group))
        if missing:
            why = f"its owner {missing.kind}/{missing.name} has not been seen, or is gone"
            pod = vetoed(pod, why)
        else:
            pod = self._ordered(pod, family.owners)
        member.pod, member.missing = domains.pod_on_labels(pod, self._layers), missing
        return family

    def _ordered(self, pod: Pod, owners: Sequence[Owner], *, is_new: bool = False) -> Pod:
        """With what its top owner says to it. A new pod counts as waiting, even with a node."""
        waits = is_new or can_wait(pod)
        if owners:
            return stopped(pod, how) if waits and (how := way_back(owners[-1])) else pod
        if (found := self._plain.orders_for(pod)) is None:
            return pod
        target, orders = found
        if limit := orders.max_run_time:
            pod = pod._replace(max_run_time=min(limit, pod.max_run_time or limit))
        if not waits:
            return pod
        if orders.queue_priority is not None:
            pod = pod._replace(queue_priority=orders.queue_priority)
        return stopped(pod, advice(target)) if orders.is_stopped else pod

    def _hazards(self, pod: Pod, ties: Ties, family: Family) -> tuple[Hazard, ...]:
        guests = self._relations.guests_of(family.owners[-1]) if family.owners else ()
        return hazards.of_pod(pod, ties.hazard, family.owners, guests, family.has_children)

    def _is_watched(self, resource: Resource, member: Member) -> bool:
        """For a new pod, the kind's absence must be fresh news: its CRD may have just come."""
        return self._sight(resource, not member.has_been_whole) is Sight.WATCHED

    def _parent_member(self, link: str) -> Member | None:
        """A pod that stood alone becomes a member with its first child."""
        is_new = link not in self._members and link in self._index.linked
        if is_new and (pod := self._find_pod(link)):
            self._members[link] = Member(pod, _ALONE, pod)
        return self._members.get(link)

    def _mark(self, key: str) -> None:
        if key in self._index.linked:
            self.stale[key] = None

    def _set_risk(self, member: Member, risk: hazards.Risk | None) -> None:
        if member.risk:
            count_in(self.at_risk, member.risk, -1)
        if risk:
            count_in(self.at_risk, risk, 1)
            # One copy for all the pods of a job.
            member.hazards = risk.hazards
        member.risk = risk


def _what_pods_see(owner: Owner) -> Owner:
    return replace(owner, suspended=False, halted=False, mark=None, groups=0)


def _inheritance(pod: Pod) -> tuple[object, ...]:
    return pod.quota, pod.gang, pod.gang_spec, pod.queued_at, pod.max_run_time, pod.topologies
