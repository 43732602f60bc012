"""Every kind of fact, in any order: the engine neither fails, nor drifts, nor spins, nor leaks."""

import os
import random

import pytest

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Evict, Release
from quotagate.engine.model.objects import DisruptionBudget, GangSpec, Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy

QUOTAS, NODES = "abc", "xyz"


class Jumble:
    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.engine = Engine(
            Policy(
                capacity=rng.choice([{}, {}, {"gpu": 16}]),
                reclaim_delay=rng.choice([0, 30]),
                hold_after=rng.choice([20, 300]),
                min_run_time=rng.choice([0, 60]),
                revoke_after=rng.choice([None, None, 20]),
                pods_in_parents=self.chance(0.3),
                guarantee_usage=self.chance(0.1),
                enforce_runtime=self.chance(0.9),
            )
        )
        self.now = 1_000_000
        self.pods = {}
        self.made = 0
        for name in QUOTAS:
            self.set_quota(name)
        for name in NODES[:2]:
            self.set_node(name)

    def chance(self, probability):
        return self.rng.random() < probability

    def amounts(self, least, most):
        resources = self.rng.choice([["gpu"], ["gpu", "cpu"]])
        return {resource: self.rng.randint(least, most) for resource in resources}

    def put(self, pod):
        self.pods[pod.uid] = pod
        self.engine.set_pod(pod, self.now)

    def set_quota(self, name):
        choice = self.rng.choice
        spec = QuotaSpec(
            name,
            self.amounts(0, 4),
            self.amounts(4, 12),
            parent=choice([None, None, *QUOTAS]),
            is_parent=self.chance(0.1),
            lend=self.chance(0.8),
            namespaces=choice([(), ("ns",)]),
            tree=choice(["", "", "pool"]),
            pool_capacity=self.amounts(2, 6) if self.chance(0.1) else None,
        )
        self.engine.set_quota(spec)

    def set_node(self, name):
        self.engine.set_node(Node(name, {"gpu": 4, "cpu": 6}, usable=self.chance(0.9)))

    def create(self):
        choice, size = self.rng.choice, self.amounts(1, 3)
        self.made += 1
        name, gang = f"p{self.made}", choice([None, None, None, "g", "h"])
        pod = Pod(name, "ns", name, size, size, quota=choice([*QUOTAS, None]), created=self.now)
        pod = pod._replace(priority=choice([0, 0, 5]), preemptible=self.chance(0.9), gang=gang)
        if gang:
            pod = pod._replace(gang_spec=GangSpec(2, 60, choice([(), ("ns/g", "ns/h")])))
        if self.chance(0.3) and self.engine.reserve(pod._replace(uid=f"t{name}"), self.now):
            pod = pod._replace(stage=Stage.RELEASED, fast=True, tickets=(f"t{name}",))
            if self.chance(0.3):
                return
        self.put(pod)

    def delete(self, pod):
        del self.pods[pod.uid]
        self.engine.remove_pod(pod.uid, self.now)

    def resize(self, pod):
        size = self.amounts(1, 3)
        resized = pod._replace(requests=size, charge=size)
        if self.engine.resize(resized, self.now) is None and self.chance(0.7):
            self.put(resized)

    def move_on(self, pod):
        if pod.node:
            self.put(pod._replace(stage=Stage.SUCCEEDED))
        elif pod.stage is not Stage.GATED:
            self.put(pod._replace(stage=Stage.RUNNING, node=self.rng.choice(NODES), since=self.now))

    def any_fact(self):
        engine, choice = self.engine, self.rng.choice
        if not self.pods or self.chance(0.4):
            self.create()
            return
        pod = choice(list(self.pods.values()))
        facts = [
            lambda: self.set_quota(choice(QUOTAS)),
            lambda: self.set_quota(choice(QUOTAS)),
            lambda: engine.remove_quota(choice(QUOTAS)),
            lambda: self.set_node(choice(NODES)),
            lambda: engine.remove_node(choice(NODES)),
            lambda: self.delete(pod),
            lambda: self.delete(pod),
            lambda: self.put(pod._replace(quota=choice(QUOTAS))),
            lambda: self.put(pod._replace(gang=choice([None, "g"]), gang_spec=None)),
            lambda: self.resize(pod),
            lambda: self.move_on(pod),
            lambda: self.move_on(pod),
            lambda: engine.set_pod_group("ns/g", GangSpec(choice([1, 3]))),
            lambda: engine.remove_pod_group("ns/g"),
            lambda: engine.set_disruption_budget(
                DisruptionBudget("ns", "all", (), choice([0, 1, 5]))
            ),
            lambda: engine.remove_disruption_budget("ns", "all"),
        ]
        choice(facts)()

    def act_on(self, action):
        pod = self.pods.get(action.pod.uid)
        if pod is None:
            return
        if not isinstance(action, Release):
            if self.chance(0.2):
                self.engine.eviction_refused(pod.uid, "no", self.now)
            else:
                self.put(pod._replace(grace_ends=self.now + 30))
        elif self.chance(0.1):
            self.engine.release_refused(pod.uid, "no", self.now)
        elif self.chance(0.3):
            self.put(pod._replace(stage=Stage.UNSCHEDULABLE))
        else:
            self.move_on(pod._replace(stage=Stage.RELEASED))

    def come_to_rest(self, *, interrupted):
        for attempt in range(40):
            actions = []
            for action in self.engine.decide(self.now):
                actions += action.per_pod() if isinstance(action, Evict) else filter(None, [action])
                if interrupted and attempt == 0 and self.chance(0.1):
                    self.any_fact()
            for action in actions:
                self.act_on(action)
            due = self.engine.next_decision
            if due is None or due > self.now:
                return
        raise AssertionError("the engine never came to rest")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", "200"))))
def test_facts_in_any_order_leave_the_books_exact_and_the_engine_at_rest(seed):
    jumble = Jumble(seed)
    engine = jumble.engine
    for _ in range(40):
        jumble.any_fact()
        jumble.any_fact()
        jumble.now += jumble.rng.choice([0, 1, 10, 40, 100])
        if jumble.chance(0.03):
            engine.stand_down()
        jumble.come_to_rest(interrupted=seed % 2)
        assert engine.recount() == []
        for name in engine.take_changed().quotas:
            assert engine.figures(name).waiting == sum(map(len, engine.waiting_groups(name)))
            assert all(engine.why(uid, jumble.now) for uid, *_ in engine.waiting_groups(name))

    for pod in list(jumble.pods.values()):
        jumble.delete(pod)
    jumble.now += 1_000_000
    jumble.come_to_rest(interrupted=False)
    assert engine.next_decision is None
    assert engine.assumed_pods == 0
    assert not any(n for name in engine.quotas for n in engine.figures(name).used.values())
