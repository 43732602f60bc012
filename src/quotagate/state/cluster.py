"""The cluster as quotagate knows it: a store for each kind of object, and the engine they feed."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

from quotagate.api.own_objects import DEFAULT_NAMESPACE
from quotagate.api.quotas.rules import Census, Rules
from quotagate.api.related import POD_GROUP, Change
from quotagate.common.steps import at_once
from quotagate.engine.engine import Engine
from quotagate.engine.model.objects import DEFAULT_QUOTA, ROOT_QUOTA, SYSTEM_QUOTA, GangSpec, Pod
from quotagate.engine.model.policy import Policy
from quotagate.kube.resources import RELATED, Resource
from quotagate.policies.rulings import Facts, Rulings, enforce, rule
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.model import Values
from quotagate.state.autoscalers import Autoscalers
from quotagate.state.disruption_budgets import BudgetStore
from quotagate.state.flavors import FlavorStore
from quotagate.state.nodes import NodeStore
from quotagate.state.owners import OwnerStore
from quotagate.state.plain_owners import PlainOwnerStores
from quotagate.state.pod_groups import PodGroups
from quotagate.state.pods import PodStore
from quotagate.state.policies import PolicyStore
from quotagate.state.pools import ProfileStore
from quotagate.state.priority_classes import PriorityClassStore
from quotagate.state.quotas import QuotaStore
from quotagate.state.related import RelatedStore
from quotagate.state.store import EngineHolder, Store
from quotagate.state.trees import TreeStore
from quotagate.workloads.groups import VOLCANO_POD_GROUPS
from quotagate.workloads.model import Owner
from quotagate.workloads.names import WorkloadName, name_of, workload_of
from quotagate.workloads.reader import WorkloadReader
from quotagate.workloads.registry import Sight, Workloads


class ClusterState:
    """It has no I/O and no timer. `LiveState` adds the watches that keep one current.

    By itself it stands for one moment, `time`, of which it has been given every object.
    """

    is_watched = False

    def __init__(
        self,
        policy: Policy,
        reader: WorkloadReader,
        rules: Rules,
        *,
        linger_seconds: float = 0,
        home: str = DEFAULT_NAMESPACE,
    ) -> None:
        self.time = 0.0
        # The time for budgets and windows, where that is another.
        self.date: float | None = None
        self.reader, self.rules = reader, rules
        # By quota. It is replaced as a whole.
        self.rulings: Rulings = {}
        self._holder = holder = EngineHolder(policy, reader, self.now)
        self.workloads = workloads = Workloads(reader, self._find_pod, self._sight, self._group)
        self.related = [RelatedStore(each, holder, self._related_changed) for each in RELATED]
        self.priority_classes = PriorityClassStore(holder)
        self.nodes = NodeStore(holder, is_watched=self.is_watched)
        self.autoscalers = Autoscalers(holder, self.nodes)
        self.flavors = FlavorStore(holder)
        self.profiles = ProfileStore(holder)
        self.quotas = QuotaStore(holder, rules, linger_seconds)
        self.policies = PolicyStore(holder, self.quotas.index)
        self.trees = TreeStore(holder, self.quotas, self.policies, self.flavors, home)
        self.groups = PodGroups(
            holder, workloads, self.pass_on, partial(self._related_changed, POD_GROUP)
        )
        self.owners = [OwnerStore(kind, holder, workloads, self.pass_on) for kind in reader.kinds]
        self.plain_owners = PlainOwnerStores(holder, workloads, self.pass_on)
        self.budgets = BudgetStore(holder)
        self.pods = self._new_pod_store()

    @property
    def engine(self) -> Engine:
        """Read it afresh after every await: a restart replaces it."""
        return self._holder.engine

    @property
    def policy(self) -> Policy:
        return self._holder.engine.policy

    @property
    def stores(self) -> list[Store[Any]]:
        """Objects may come in any order but for the related ones. This order is the quickest."""
        cluster_wide: list[Store[Any]] = [self.priority_classes, self.nodes, self.flavors]
        cluster_wide += self.autoscalers.stores
        tree: list[Store[Any]] = [self.profiles, self.quotas, self.policies, self.trees]
        groups: list[Store[Any]] = [*self.groups.topologies, self.groups.composites]
        groups += self.groups.stores.values()
        owners: list[Store[Any]] = [*self.owners, *self.plain_owners.stores]
        return [*self.related, *cluster_wide, *tree, *groups, *owners, self.budgets, self.pods]

    def now(self) -> float:
        return self.time

    def restart(self, policy: Policy) -> None:
        """With a new engine, which is told all that the stores keep and has decided nothing."""
        self._holder.engine = Engine(policy)
        self.autoscalers.tell_engine()
        for store in self.stores:
            store.refill()

    def begin(self, *, has_nodes: bool) -> None:
        """Call it once the device classes are in, since they name the resources of the settings."""
        policy = self.reader.related.catalog.names.policy(self.policy)
        self.restart(policy if has_nodes else policy._replace(check_nodes=False))

    def finish(self) -> None:
        """Call it once all objects are in, or have been changed."""
        for pods in self.workloads.refresh():
            self.pass_on(pods)
        before, self.rulings = self.rulings, {}
        if self.policies.has_work:
            usage = at_once(self.policies.written_usage())
            facts, policies = Facts.of(self.engine), self.policies.policies()
            self.rulings = at_once(rule(self.policy_time(), facts, policies, usage))
        at_once(enforce(self.engine, self.rulings, before, self.policy_time() - self.now()))

    def policy_time(self) -> float:
        return self.now() if self.date is None else self.date

    def pass_on(self, pods: list[Pod]) -> None:
        """These pods read otherwise, since an owner, a PodGroup or another pod has changed."""
        for pod in pods:
            self.pods.tell(pod, None)
        while self.workloads.changed_groups:
            self.groups.publish(self.workloads.changed_groups.pop())

    def quota_names(self) -> set[str]:
        return {DEFAULT_QUOTA, SYSTEM_QUOTA, *self.engine.quotas} - {ROOT_QUOTA}

    def top_owner(self, uid: str) -> Owner | None:
        owners = self.workloads.owners_of(uid)
        return owners[-1] if owners else None

    def workload_of(self, pod: Pod) -> WorkloadName:
        """What its user submitted, as far as that is known."""
        owner = self.top_owner(pod.uid)
        return name_of(owner) if owner else workload_of(pod)

    def census(self, coming: Sequence[Pod] = ()) -> Census:
        """Of its pods, and of these that are about to be added."""

        def pods() -> Iterator[Pod]:
            return chain(self.engine.pods(), coming)

        def is_charged_to(quota: str) -> bool:
            quotas = (self.engine.membership(pod.namespace, pod.quota).quota for pod in coming)
            return self.engine.has_pods(quota) or quota in quotas

        return Census(
            labelled=lambda name: any(pod.quota == name for pod in pods()),
            in_namespace=lambda namespace: any(pod.namespace == namespace for pod in pods()),
            charged=is_charged_to,
        )

    def _find_pod(self, uid: str) -> Pod | None:
        return self.pods.find(uid)

    def _group(self, key: str) -> GangSpec | None:
        return self.groups.spec_of(key)

    # `LiveState` has its own answers to the rest.

    def _new_pod_store(self) -> PodStore:
        return PodStore(self._holder, self.workloads, self.pass_on)

    def _sight(self, resource: Resource, fresh: bool) -> Sight:
        """An owner that is not given will not come. Volcano's annotation needs some PodGroup."""
        has_groups = any(store.by_key for store in self.groups.stores.values())
        return Sight.WATCHED if resource is VOLCANO_POD_GROUPS and has_groups else Sight.BLIND

    def _related_changed(self, kind: str, change: Change) -> None:
        """They are given before the pods and nodes that they bear on."""


def state_for(settings: Values) -> ClusterState:
    """Raises InputError if a plug-in cannot be loaded."""
    return ClusterState(build_policy(settings), build_reader(settings), build_rules(settings))
