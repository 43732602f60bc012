"""A small obliging cluster around the engine, for tests that tell a story."""

import re

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Evict, Release
from quotagate.engine.model.objects import GangSpec, Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy

PLENTY = 1000
START = 1_000_000
TWO_SENTENCES = r"(?:[A-Z](?:[^.;]|\.\S){1,220}\. ?){1,2}"


def amounts(value):
    """A bare number is GPUs, so that figures read as they are written."""
    return value if isinstance(value, dict) else {"gpu": value}


def discreet(told):
    """So every story also shows that its waits and evictions name nothing to another tenant."""
    message = told.message_for("elsewhere")
    assert "ns/" not in message and "(a pod still to come)" not in message, message
    return told


class Play:
    """Binds released pods to the first node with room, and removes evicted ones at once."""

    def __init__(self, *nodes, **policy):
        self.engine = Engine(Policy(**{"reclaim_delay": 0, **policy}))
        self.now = START
        self.pods = {}
        self.nodes = {}
        self.avoided, self.steered = {}, {}
        # The same evictions: as the engine gave them, and pod by pod.
        self.decisions = []
        self.evictions = []
        self.schedules = True
        self.lingers = False
        for index, size in enumerate(nodes):
            self.node(f"n{index}", size)

    def restart(self):
        """A new leader, which knows only the quotas, nodes and pods."""
        quotas, self.engine = self.engine.quotas, Engine(self.engine.policy)
        for spec in quotas.values():
            self.engine.set_quota(spec)
        for node in self.nodes.values():
            self.engine.set_node(node)
        for pod in self.pods.values():
            self.engine.set_pod(pod, self.now)

    def node(self, name, size, **fields):
        self.nodes[name] = Node(name, amounts(size), **fields)
        self.engine.set_node(self.nodes[name])

    def quota(self, name, minimum=0, maximum=None, **fields):
        minimum = amounts(minimum)
        maximum = dict.fromkeys(minimum, PLENTY) if maximum is None else amounts(maximum)
        self.engine.set_quota(QuotaSpec(name, minimum, maximum, **fields))

    def add(self, name, quota, size=1, on=None, **fields):
        if on:
            fields = {"stage": Stage.RUNNING, "node": on, "since": self.now, **fields}
        size = amounts(size)
        fields = {"charge": size, "created": self.now, **fields}
        self.put(Pod(name, "ns", name, size, quota=quota, **fields))

    def add_many(self, prefix, count, quota, size=1, **fields):
        for index in range(count):
            self.add(f"{prefix}{index}", quota, size, **fields)

    def gang(self, name, count, quota, size=1, minimum=None, group=(), **fields):
        spec = GangSpec(minimum or count, group=group)
        self.add_many(f"{name}-", count, quota, size, gang=name, gang_spec=spec, **fields)

    def put(self, pod):
        self.pods[pod.uid] = pod
        self.engine.set_pod(pod, self.now)

    def change(self, name, **fields):
        self.put(self.pods[name]._replace(**fields))

    def delete(self, *names):
        for name in names:
            del self.pods[name]
            self.engine.remove_pod(name, self.now)

    def settle(self):
        for _ in range(100):
            for action in list(self.engine.decide(self.now)):
                if isinstance(action, Release):
                    self.avoided[action.pod.uid] = action.avoid
                    self.steered[action.pod.uid] = action
                    self.change(action.pod.uid, stage=Stage.RELEASED)
                elif isinstance(action, Evict):
                    self.decisions.append(action)
                    for eviction in action.per_pod():
                        self._evict(eviction)
            self._schedule()
            assert self.engine.recount() == []
            assert self.engine.repeated_plans == 0
            due = self.engine.next_decision
            if due is None or due > self.now:
                return self
        raise AssertionError("the engine never came to rest")

    def wait(self, seconds):
        end = self.now + seconds
        self.settle()
        while (due := self.engine.next_decision) is not None and due <= end:
            self.now = due
            self.settle()
        self.now = end
        return self.settle()

    def running(self, prefix=""):
        return sorted(n for n, pod in self.pods.items() if pod.node and n.startswith(prefix))

    def gated(self, prefix=""):
        pods = self.pods.items()
        return sorted(n for n, pod in pods if pod.stage is Stage.GATED and n.startswith(prefix))

    @property
    def evicted(self):
        return sorted(eviction.pod.name for eviction in self.evictions)

    def why(self, name):
        wait = self.engine.why(name, self.now)
        assert not wait or re.fullmatch(TWO_SENTENCES, wait.message), wait.message
        return wait and discreet(wait)

    def used(self, quota):
        return self.engine.figures(quota).used["gpu"]

    def _evict(self, eviction):
        self.evictions.append(discreet(eviction))
        if self.lingers:
            self.change(eviction.pod.uid, grace_ends=self.now + 30)
        else:
            self.delete(eviction.pod.uid)

    def _schedule(self):
        for pod in list(self.pods.values()):
            if pod.stage in (Stage.RELEASED, Stage.UNSCHEDULABLE):
                node = next((n for n in self.nodes.values() if self._fits(pod, n)), None)
                if node and self.schedules:
                    self.change(pod.uid, stage=Stage.RUNNING, node=node.name, since=self.now)
                else:
                    self.change(pod.uid, stage=Stage.UNSCHEDULABLE)

    def _fits(self, pod, node):
        there = [p.requests for p in self.pods.values() if p.node == node.name]
        return (
            node.usable
            and node.name not in self.avoided.get(pod.uid, ())
            and pod.placement.allows(node.name, node.labels, node.taints)
            and all(
                amount + sum(other.get(name, 0) for other in there) <= node.allocatable.get(name, 0)
                for name, amount in pod.requests.items()
            )
        )
