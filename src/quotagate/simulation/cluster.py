"""A cluster that acts on each of the engine's decisions at once."""

from abc import ABC, abstractmethod

from quotagate.engine.model.decisions import PodEviction, Release
from quotagate.engine.model.objects import Node, Pod, Stage
from quotagate.simulation.scheduler import Scheduler, as_released
from quotagate.state.cluster import ClusterState

_ON_NODE = (Stage.BOUND, Stage.RUNNING)
_UNPLACED = (Stage.RELEASED, Stage.UNSCHEDULABLE)


class SimulatedCluster(ABC):
    """It takes over the engine of a state. Where nodes are not checked, any pod finds one."""

    def __init__(self, state: ClusterState) -> None:
        self.state, self.engine, self.now = state, state.engine, state.now()
        self._scheduler = Scheduler(self.engine.nodes) if state.policy.check_nodes else None
        # The released pods that have found no node, and whether there is new room for them.
        self.unplaced: dict[str, Release] = {}
        self._has_new_room = True
        for pod in self.engine.pods():
            if pod.stage in _ON_NODE and self._scheduler:
                self._scheduler.add(pod)
            elif pod.stage in _UNPLACED and pod.grace_ends is None:
                self.unplaced[pod.uid] = Release(pod, self.engine.quota_of(pod.uid))

    @abstractmethod
    def _started(self, release: Release) -> None:
        """Its pod has a node now. The engine is told next."""

    @abstractmethod
    def _evicted(self, eviction: PodEviction, pod: Pod) -> None:
        """It has left its node. The engine has yet to be told."""

    def settle(self) -> None:
        """Decide, place and evict, until there is nothing more to do at this moment."""
        self._place_unplaced()
        while (due := self.engine.next_decision) is not None and due <= self.now:
            self.decide()

    def decide(self) -> None:
        for action in list(filter(None, self.engine.decide(self.now))):
            if isinstance(action, Release):
                pool = () if action.pod.daemon else self.state.profiles.selector_of(action.quota)
                self._place(as_released(action, pool))
            else:
                for eviction in action.per_pod():
                    self.vacate(pod := self.engine.pod(eviction.pod.uid) or eviction.pod)
                    self._evicted(eviction, pod)
        self._place_unplaced()

    def vacate(self, pod: Pod) -> None:
        if self.unplaced.pop(pod.uid, None) is None and self._scheduler:
            self._scheduler.remove(pod)
            self._has_new_room = True

    def set_node(self, node: Node) -> None:
        self.state.nodes.set(node)
        if self._scheduler:
            self._scheduler.set_node(node)
            self._has_new_room = True

    def remove_node(self, name: str) -> None:
        """An empty one."""
        self.state.nodes.drop(name)
        if self._scheduler:
            self._scheduler.remove_node(name)

    def empty_nodes(self) -> set[str]:
        return self._scheduler.empty_nodes() if self._scheduler else set()

    def _place(self, release: Release) -> None:
        pod, node = release.pod, self._scheduler.node_for(release) if self._scheduler else "any"
        if node and not pod.blocked_elsewhere:
            pod = self.engine.priced(pod._replace(stage=Stage.RUNNING, node=node, since=self.now))
            self.unplaced.pop(pod.uid, None)
            self._started(release._replace(pod=pod))
            if self._scheduler:
                self._scheduler.add(pod)
            self.engine.set_pod(pod, self.now)
        elif pod.stage is not Stage.UNSCHEDULABLE:
            pod = pod._replace(stage=Stage.UNSCHEDULABLE, since=self.now)
            self.unplaced[pod.uid] = release._replace(pod=pod)
            self.engine.set_pod(pod, self.now)

    def _place_unplaced(self) -> None:
        if self._has_new_room:
            self._has_new_room = False
            for release in sorted(self.unplaced.values(), key=lambda each: -each.pod.priority):
                self._place(release)
