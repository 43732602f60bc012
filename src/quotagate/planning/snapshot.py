"""Objects, read into values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from quotagate.api import keys
from quotagate.api.disruption_budgets import read_budget
from quotagate.api.flavors.flavor import read_flavor
from quotagate.api.objects import Fields, Named, NodeObject, PodObject, typed
from quotagate.api.pods.admission_annotation import Stamp
from quotagate.api.pods.placement import read_placement
from quotagate.api.pods.pod import SYSTEM_PRIORITIES, pod_warnings
from quotagate.api.pods.requests import effective_requests
from quotagate.api.pools.profile import Profile, read_profile, root_quota
from quotagate.api.quotas.quota import quota_warnings
from quotagate.api.related import Related
from quotagate.common.errors import InputError, within
from quotagate.engine.model.amounts import NOTHING, Amounts
from quotagate.engine.model.objects import DisruptionBudget, Flavor, GangSpec, Node, Pod, Stage
from quotagate.files.documents import Warn
from quotagate.files.other_systems import KAI_FRACTIONS
from quotagate.files.sources import Source
from quotagate.planning.ownership import Ownership, name_of
from quotagate.planning.policies import GivenPolicy, Policies
from quotagate.planning.related import with_related
from quotagate.state.files.kinds import OWNER, sort_by_kind
from quotagate.workloads.batch import join_all, owner_from
from quotagate.workloads.groups import read_group, read_layers
from quotagate.workloads.model import Owner
from quotagate.workloads.names import WorkloadName
from quotagate.workloads.reader import WorkloadReader

_OBJECT_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")


@dataclass
class Snapshot:
    # As written, with the roots that profiles generate.
    quotas: list[Source] = field(default_factory=list)
    profiles: list[Profile] = field(default_factory=list)
    # The generated roots whose size is unknown, for want of nodes.
    unsized: set[str] = field(default_factory=set)
    nodes: list[Node] = field(default_factory=list)
    flavors: list[Flavor] = field(default_factory=list)
    policies: Policies = field(default_factory=dict)
    pods: list[Pod] = field(default_factory=list)
    ownership: Ownership = field(default_factory=Ownership)
    pod_groups: dict[str, GangSpec] = field(default_factory=dict)
    budgets: list[DisruptionBudget] = field(default_factory=list)
    related: Related = field(default_factory=Related)

    def bound(self, reader: WorkloadReader) -> WorkloadReader:
        """The reader, knowing these device classes, claims and volumes."""
        return replace(reader, related=self.related)

    @property
    def time(self) -> float:
        """The latest moment that a pod tells of, so that the same files give the same answer."""
        return max((max(pod.created, pod.since or 0) for pod in self.pods), default=0)


def read_snapshot(
    sources: Iterable[Source],
    reader: WorkloadReader,
    warn: Warn,
    *,
    live: bool = False,
    other_nodes: Sequence[Node] = (),
    capacity: Amounts = NOTHING,
) -> Snapshot:
    """Raises InputError, naming the object, for one that cannot be read.

    `live` objects come from a cluster: pods stay as they are, and a bad object is only warned of.
    Otherwise a pod with no node waits at our gate, as it would once it was created.
    """
    sources = list(sources)
    reader = with_related(reader, sources, warn, live=live)
    loader = _Loader(reader, warn, live, other_nodes, capacity)
    by_kind = sort_by_kind(sources, reader.kinds, warn)
    for kind, read in loader.readers().items():
        for source in by_kind[kind]:
            try:
                with within(source.place):
                    _require_text(source)
                    read(source)
            except InputError as error:
                if not live:
                    raise
                warn(str(error))
    return loader.finish()


def _require_text(source: Source) -> None:
    """The decoder refuses these too, but does not say which key it was."""
    for name in ("labels", "annotations"):
        values = source.metadata.get(name)
        if isinstance(values, dict):
            for key, value in values.items():
                if not isinstance(value, str):
                    raise InputError(
                        f"metadata.{name}: the value of {key} must be text: put it in quotes"
                    )


class _PriorityClass(Fields):
    value: int = 0
    global_default: bool = False
    preemption_policy: str | None = None


class _Loader:
    def __init__(
        self,
        reader: WorkloadReader,
        warn: Warn,
        live: bool,
        other_nodes: Sequence[Node],
        capacity: Amounts,
    ) -> None:
        self._capacity = capacity
        self._reader, self._warn, self._live, self._other_nodes = reader, warn, live, other_nodes
        self._classes: dict[str | None, _PriorityClass] = {
            name: _PriorityClass(value) for name, value in SYSTEM_PRIORITIES.items()
        }
        self._pods_by_namespace: dict[str, list[Pod]] = defaultdict(list)
        self._pods: list[tuple[Pod, PodObject]] = []
        self._owners: dict[WorkloadName, Owner] = {}
        self._layers: dict[str, str] = {}
        self._said: set[str] = set()
        self.quotas: dict[tuple[str, str], Source] = {}
        self.snapshot = Snapshot(related=reader.related)
        self._names = reader.related.catalog.names

    def readers(self) -> dict[str, Callable[[Source], None]]:
        """In the order in which the kinds are read."""
        return {
            "PriorityClass": self._class,
            "Node": self._node,
            "Flavor": self._flavor,
            "QuotaPolicy": self._policy,
            "ElasticQuota": self._quota,
            "ElasticQuotaProfile": self._profile,
            "Pod": self._pod,
            OWNER: self._owner,
            "PodGroup": self._group,
            **dict.fromkeys(("ClusterNetworkTopology", "HyperNode", "Topology"), self._topology),
            "PodDisruptionBudget": self._budget,
        }

    def finish(self) -> Snapshot:
        snapshot = self.snapshot
        snapshot.quotas = list(self.quotas.values())
        snapshot.pods, snapshot.pod_groups, workloads = join_all(
            self._reader, self._owners.values(), self._pods, snapshot.pod_groups, self._layers
        )
        chains = {pod.uid: workloads.owners_of(pod.uid) for pod in workloads.pods()}
        snapshot.ownership = Ownership(self._owners, chains)
        return snapshot

    def _tell(self, source: Source, warnings: Iterable[str]) -> None:
        for warning in warnings:
            # The pods of one workload would each repeat it.
            if source.kind != "Pod" or warning not in self._said:
                self._said.add(warning)
                self._warn(f"{source.place}: {warning}")

    def _class(self, source: Source) -> None:
        self._classes[source.name] = found = typed(source.manifest, _PriorityClass)
        if found.global_default:
            self._classes[None] = found

    def _node(self, source: Source) -> None:
        node, fault = self._reader.node(typed(source.manifest, NodeObject))
        self._tell(source, [fault] if fault else [])
        self.snapshot.nodes.append(node)

    def _policy(self, source: Source) -> None:
        given = GivenPolicy.read(source, self._names.renames(self._reader.quota_renames))
        self._tell_of_strays(source)
        self.snapshot.policies[given.policy.key] = given

    def _tell_of_strays(self, source: Source) -> None:
        strays = [name for name in source.manifest if name not in _OBJECT_FIELDS]
        self._tell(source, [f"{name} has no effect at the top of an object" for name in strays])

    def _flavor(self, source: Source) -> None:
        self.snapshot.flavors.append(self._names.flavor(read_flavor(source.manifest)))

    def _quota(self, source: Source) -> None:
        source = source.with_metadata(namespace=source.namespace)
        for flaw in self._reader.quota(source.manifest).flaws:
            if flaw.rule == "quantity-malformed" and not self._live:
                raise InputError(flaw.detail)
        self._tell_of_strays(source)
        self._tell(source, quota_warnings(source.manifest))
        self.quotas[source.namespace, source.name] = source

    def _profile(self, source: Source) -> None:
        profile = read_profile(source.with_metadata(namespace=source.namespace).manifest)
        self._tell(source, profile.warnings)
        self.snapshot.profiles.append(profile)
        nodes = {node.name: node for node in (*self._other_nodes, *self.snapshot.nodes)}
        key = (profile.namespace, profile.quota_name)
        if not nodes and key in self.quotas:
            return
        if not (nodes or profile.grows_to):
            self._tell(source, ["no nodes are given, so the size of its pool is unknown"])
            self.snapshot.unsized.add(profile.quota_name)
        root = Source(source.origin, root_quota(profile, nodes.values(), self._capacity))
        stored = self.quotas.get(key, root).metadata
        maps = {
            name: stored.get(name, {}) | root.metadata[name] for name in ("labels", "annotations")
        }
        self.quotas[key] = root.with_metadata(**maps)

    def _pod(self, source: Source) -> None:
        stored = typed(source.manifest, PodObject)
        self._tell(source, pod_warnings(stored))
        shares = (key for key in KAI_FRACTIONS if key in stored.metadata.annotations)
        self._tell(source, (f"annotation {key}: no quota is charged for it" for key in shares))
        if not self._live:
            self._complete(stored, source)
        pod = self._reader.pod(stored, lambda joined: self._tell(source, joined.notes))
        self._pods.append((pod, stored))
        self._pods_by_namespace[pod.namespace].append(pod)

    def _complete(self, pod: PodObject, source: Source) -> None:
        """Does what the API server and our webhook do to a new pod."""
        metadata, spec = pod.metadata, pod.spec
        # Where the reader would let these pass as a veto.
        effective_requests(pod)
        read_placement(spec)
        metadata.namespace = source.namespace
        metadata.name = metadata.name or f"{metadata.generate_name}{len(self._pods)}"
        # Copies of a saved pod share its UID, and pods written by hand have none.
        metadata.uid = f"{metadata.namespace}/{metadata.name}"
        if spec.priority is None:
            if rank := self._classes.get(spec.priority_class_name or None):
                spec.priority = rank.value
                spec.preemption_policy = spec.preemption_policy or rank.preemption_policy
            elif spec.priority_class_name:
                self._tell(source, [f"PriorityClass {spec.priority_class_name} is not given"])
        if self._reader.pod(pod).stage is not Stage.UNMANAGED:
            return
        spec.scheduler_name = None
        if metadata.namespace in self._reader.system_namespaces:
            # No webhook sees it, so it goes straight to the scheduler, as a released pod does.
            metadata.annotations = metadata.annotations | {keys.ADMISSION: str(Stamp())}
        else:
            spec.scheduling_gates += (Named(keys.GATE),)

    def _owner(self, source: Source) -> None:
        if owner := owner_from(source.manifest, self._reader):
            self._tell(source, owner.wishes.warnings)
            self._owners[name_of(owner)] = owner

    def _topology(self, source: Source) -> None:
        self._layers |= read_layers(source.manifest)

    def _group(self, source: Source) -> None:
        key, spec = read_group(source.with_metadata(namespace=source.namespace).manifest)
        self.snapshot.pod_groups[key] = spec

    def _budget(self, source: Source) -> None:
        manifest = source.with_metadata(namespace=source.namespace).manifest
        self.snapshot.budgets.append(
            read_budget(manifest, self._pods_by_namespace[source.namespace])
        )
