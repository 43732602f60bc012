"""A cluster that misbehaves on purpose, and the engine that watches it from a distance."""

import random
from collections import deque
from itertools import count

from quotagate.engine.cache.pods import State
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Cause, Release
from quotagate.engine.model.objects import Pod, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import NODE_NAME, Requirement
from quotagate.engine.model.terms import NO_TERMS
from tests.engine.simulation import makers
from tests.engine.simulation.plain import Plain

KINDS = ("quota", "terms", "node", "disruption_budget", "pod")
_UNPLACED = (Stage.RELEASED, Stage.UNSCHEDULABLE)
_MOST_PODS = 18
_MOST_STEPS = 10_000


class World:
    """`as_shipped`: on default settings, and half of the time with quotas that name only GPUs."""

    def __init__(self, seed, judge, *, as_shipped=False):
        self.rng = rng = random.Random(seed)
        self.judge = judge
        self.policy = Policy() if as_shipped else makers.random_policy(rng)
        self.as_shipped, self.names_cpu = as_shipped, not as_shipped or rng.random() < 0.5
        self.edits_quotas = rng.random() < 0.4
        self.has_policies = rng.random() < 0.25
        self.flavors = list(makers.FLAVORS.values()) if rng.random() < 0.25 else []
        self.is_calm = False
        self.now = 1_000_000
        # Start times are read until then.
        self.watched_from = self.now + 4000
        self.truth = {kind: {} for kind in KINDS}
        self.workloads = {}
        self._numbers = count()
        for name in (*makers.PARENTS, *makers.LEAVES):
            self.truth["quota"][name] = self.random_quota(name)
            if self.has_policies and rng.random() < 0.4:
                self.truth["terms"][name] = makers.random_terms(rng)
        for name in ("n0", "n1", "n2")[: rng.choice([1, 2, 2, 3])]:
            self.truth["node"][name] = makers.random_node(rng, name)
        self.restart()
        # Two teams fill the cluster before the others come.
        self.teams = rng.sample(makers.LEAVES, 4)
        for _ in range(4):
            self.submit(self.teams[:2])
        self.settle()

    def random_quota(self, name):
        spec = makers.random_quota(self.rng, name, self.flavors)
        return spec if self.names_cpu else makers.without_cpu(spec)

    def plain(self, *, true=False):
        """The cluster as the engine has been told it, or as it truly is."""
        if true:
            chosen = {uid: flavor for uid, flavor in self.told_flavor.items() if flavor}
            return Plain(self.policy, self.truth, (), self.now, self.flavors, chosen)
        seen = {**self.view, "pod": {**self.view["pod"], **self.reserved}}
        # Which flavor a waiting pod counts in, and which nodes are held, is the engine's to say.
        records = self.engine._cache.ledger.records.values()
        chosen = {r.pod.uid: flavor.name for r in records for flavor in r.flavors}
        held = [
            (r.pod, r.slot and r.slot.node)
            for r in records
            if r.nomination or (r.placeholder and r.admitted_at)
        ]
        plain = Plain(self.policy, seen, self.released, self.now, self.flavors, chosen, held)
        plain.expected += [r.pod for r in records if r.placeholder and r.pod not in plain.expected]
        plain.overdue = [r.pod for r in records if r.state is State.OVERDUE and not r.is_leaving]
        plain.planned = [r.pod for r in records if r.victim_of]
        return plain

    # The watch

    def restart(self):
        self.engine = Engine(self.policy)
        self.view = {kind: {} for kind in KINDS}
        self.streams = {kind: deque() for kind in KINDS}
        self.broken, self.in_flight = set(), []
        self.released, self.evicted, self.reserved = set(), set(), {}
        self.told_flavor = getattr(self, "told_flavor", {})
        for flavor in self.flavors:
            self.engine.set_flavor(flavor)
        for kind in self.rng.sample(KINDS, len(KINDS)):
            self.relist(kind)

    def relist(self, kind):
        self.streams[kind].clear()
        self.broken.discard(kind)
        keys = [*self.truth[kind], *(key for key in self.view[kind] if key not in self.truth[kind])]
        for key in self.rng.sample(keys, len(keys)):
            self.tell(kind, key, self.truth[kind].get(key))

    def write(self, kind, key, value):
        if value is None:
            del self.truth[kind][key]
        else:
            self.truth[kind][key] = value
        if kind not in self.broken:
            self.streams[kind].append((key, value))

    def deliver(self, kind):
        if self.streams[kind]:
            event = self.streams[kind].popleft()
            for _ in range(self.rng.choice([1, 1, 1, 2])):
                self.tell(kind, *event)

    def tell(self, kind, key, value):
        engine, old = self.engine, self.view[kind].pop(key, None)
        if value is not None:
            self.view[kind][key] = value
        match kind, value:
            case "pod", None:
                engine.remove_pod(key, self.now)
            case "pod", _:
                for ticket in value.tickets:
                    self.reserved.pop(ticket, None)
                engine.set_pod(value, self.now)
            case "terms", _:
                engine.set_terms(key, value or NO_TERMS)
            case "disruption_budget", None:
                engine.remove_disruption_budget(old.namespace if old else "ns", key)
            case _, None:
                getattr(engine, f"remove_{kind}")(key)
            case _:
                getattr(engine, f"set_{kind}")(value)

    def catch_up(self):
        for kind in KINDS:
            if kind in self.broken:
                self.relist(kind)
            while self.streams[kind]:
                self.deliver(kind)

    # The service

    def decide(self, *, interrupted=False):
        timeout = self.policy.reservation_timeout
        self.reserved = {t: p for t, p in self.reserved.items() if p.created + timeout > self.now}
        actions = []
        for step, action in enumerate(self.engine.decide(self.now)):
            assert step < _MOST_STEPS, "promise 6: the engine plans again and again"
            if action is not None:
                actions.append(action)
                continue
            self._take(actions)
            if interrupted and self.rng.random() < 0.2:
                self.deliver(self.rng.choice(KINDS))
        self._take(actions)
        self.judge.saw_cycle(self)

    def _take(self, actions):
        """The actions that the engine gave with no pause between them."""
        if actions:
            self.released.update(a.pod.uid for a in actions if isinstance(a, Release))
            self.judge.saw(self, actions)
            self.evicted.update(a.pod.uid for a in actions if not isinstance(a, Release))
            self.in_flight += actions
            actions.clear()

    def act(self):
        if not self.in_flight:
            return
        action = self.in_flight.pop(self.rng.randrange(len(self.in_flight)))
        pod = self.truth["pod"].get(action.pod.uid)
        if pod is None:
            return
        if isinstance(action, Release):
            if pod.stage is Stage.GATED:
                self.write("pod", pod.uid, self._steered(pod, action))
        elif not self.is_calm and self.rng.random() < 0.1:
            self.evicted.discard(pod.uid)
            self.engine.eviction_refused(pod.uid, "429", self.now)
        elif action.cause is Cause.RUN_TIME_LIMIT:
            self.workloads.pop(pod.labels["app"], None)
            self.delete(pod)
        else:
            self.delete(pod, action.grace)
            # Suspending the owner deletes its waiting pods too.
            for other in self.pods_of(pod.labels["app"]) if action.whole else ():
                if other.stage is Stage.GATED:
                    self.delete(other)

    def _steered(self, pod, release):
        avoid = (Requirement(NODE_NAME, "NotIn", release.avoid),) if release.avoid else ()
        selector = pod.placement.node_selector + release.require
        placement = pod.placement._replace(node_selector=selector, affinity=(avoid,) * bool(avoid))
        self.told_flavor[pod.uid] = next(iter(release.flavors), None)
        return pod._replace(stage=Stage.RELEASED, placement=placement)

    # Kubernetes

    def pods_of(self, app):
        return [pod for pod in self.truth["pod"].values() if pod.labels.get("app") == app]

    def delete(self, pod, grace=None):
        ends = self.now + (pod.grace if grace is None else grace)
        if pod.node is None or pod.stage is Stage.SUCCEEDED:
            self.write("pod", pod.uid, None)
        elif pod.grace_ends is None or ends < pod.grace_ends:
            self.write("pod", pod.uid, pod._replace(grace_ends=ends))

    def finish_terminating(self):
        for pod in list(self.truth["pod"].values()):
            if pod.grace_ends is not None and pod.grace_ends <= self.now:
                self.write("pod", pod.uid, None)

    def keep_workloads(self):
        for name, workload in self.workloads.items():
            pods = [pod for pod in self.pods_of(name) if pod.grace_ends is None]
            leader = next((pod for pod in pods if pod.leader), None)
            if workload.leader and not (leader and leader.node):
                for pod in pods:
                    if not pod.leader:
                        self.delete(pod)
                if not leader:
                    self.create(workload.leader)
            else:
                for _ in range(workload.count + bool(leader) - len(pods)):
                    self.create(workload.template)

    def create(self, template):
        name = f"{template.labels['app']}-{next(self._numbers)}"
        pod = template._replace(uid=name, name=name, created=self.now)
        ticket = pod._replace(uid=f"ticket-{name}")
        if self.rng.random() < 0.5 and (release := self.engine.reserve(ticket, self.now)):
            self.reserved[ticket.uid] = ticket._replace(stage=Stage.RELEASED)
            self.judge.saw(self, [release])
            pod = self._steered(pod, release)._replace(fast=True, tickets=(ticket.uid,))
        self.write("pod", name, pod)

    def node_for(self, pod):
        """Any node that has room: the scheduler promises no more."""
        pods = self.truth["pod"].values()
        there = [p for p in pods if p.node and p.stage is not Stage.SUCCEEDED]
        nodes = [
            node.name
            for node in self.truth["node"].values()
            if node.usable and pod.placement.allows(node.name, node.labels, node.taints)
            if all(
                amount + sum(p.requests[r] for p in there if p.node == node.name)
                <= node.allocatable[r]
                for r, amount in pod.requests.items()
                if amount
            )
        ]
        return self.rng.choice(nodes) if nodes else None

    def schedule(self):
        pending = [pod for pod in self.truth["pod"].values() if pod.stage in _UNPLACED]
        for pod in self.rng.sample(pending, len(pending)):
            if node := self.node_for(pod):
                self.write(
                    "pod", pod.uid, pod._replace(stage=Stage.RUNNING, node=node, since=self.now)
                )
            elif pod.stage is Stage.RELEASED:
                self.write("pod", pod.uid, pod._replace(stage=Stage.UNSCHEDULABLE, since=self.now))

    # People

    def submit(self, quotas=None):
        if sum(w.count + bool(w.leader) for w in self.workloads.values()) >= _MOST_PODS:
            return
        rng, name = self.rng, f"w{next(self._numbers)}"
        gangs = [f"ns/{n}" for n, w in self.workloads.items() if w.template.namespace == "ns"]
        workload = makers.random_workload(
            rng,
            name,
            gangs,
            limits=self.has_policies,
            quotas=quotas or [*self.teams, *self.teams[2:]],
        )
        if self.as_shipped:
            workload = makers.hardened(rng, workload)
        spec = workload.template.gang_spec
        if spec and spec == type(spec)(spec.min_members) and rng.random() < 0.2:
            workload, self.workloads[f"{name}b"] = makers.linked(workload, f"{name}b")
        self.workloads[name] = workload

    def turn_over(self):
        """One job finishes, and a team that uses little asks for more."""
        if self.workloads and self.rng.random() < 0.6:
            self.cancel(self.rng.choice(list(self.workloads)), succeeds=True)
        running = [pod.quota for pod in self.truth["pod"].values() if pod.node]
        self.submit([min(self.teams, key=lambda name: (running.count(name), self.rng.random()))])

    def meddle(self):
        rng, pods = self.rng, list(self.truth["pod"].values())
        kinds = ["cancel", "kill", "finish", "node", "quota", "terms", "budget", "outsider"]
        match rng.choice(["submit"] * 6 + kinds):
            case "submit":
                self.submit()
            case "cancel" if self.workloads:
                self.cancel(rng.choice(list(self.workloads)))
            case "kill" if pods:
                self.delete(rng.choice(pods))
            case "finish" if self.workloads:
                self.cancel(rng.choice(list(self.workloads)), succeeds=True)
            case "node":
                name = f"n{rng.randrange(4)}"
                if node := self.truth["node"].get(name):
                    self.write("node", name, node._replace(usable=rng.random() < 0.7))
                else:
                    self.write("node", name, makers.random_node(rng, name))
            case "quota" if self.edits_quotas:
                name = rng.choice(list(self.truth["quota"]))
                self.write("quota", name, self.random_quota(name))
            case "terms" if self.edits_quotas and self.has_policies:
                self.write("terms", rng.choice(list(self.truth["quota"])), makers.random_terms(rng))
            case "budget" if self.workloads:
                name = rng.choice(list(self.workloads))
                budget = makers.random_budget(rng, name, self.workloads[name].template.namespace)
                is_there = name in self.truth["disruption_budget"]
                self.write("disruption_budget", name, None if is_there else budget)
            case "outsider":
                name, size = f"x{next(self._numbers)}", {"cpu": 1, "gpu": 0}
                pod = Pod(name, "system", name, size, size, Stage.RUNNING, since=self.now)
                if node := self.node_for(pod):
                    self.write(
                        "pod", name, pod._replace(node=node, labels={"app": name, "user": ""})
                    )

    def cancel(self, name, *, succeeds=False):
        first = self.workloads[name].template
        for app in (key.split("/")[1] for key in first.gang_spec.group) if first.gang_spec else ():
            if app != name and app in self.workloads and app.rstrip("b") == name.rstrip("b"):
                self.workloads.pop(app)
                for pod in self.pods_of(app):
                    self.delete(pod)
        del self.workloads[name]
        for pod in self.pods_of(name):
            if succeeds and pod.node and pod.grace_ends is None:
                self.write("pod", pod.uid, pod._replace(stage=Stage.SUCCEEDED))
            else:
                self.delete(pod)

    # The two phases

    def unruly_step(self):
        rng = self.rng
        kind = rng.choice([*KINDS, "pod", "pod", "pod"])
        steps = [
            (16, self.meddle),
            (10, self.keep_workloads),
            (10, lambda: self.deliver(kind)),
            (12, self.catch_up),
            (14, lambda: self.decide(interrupted=True)),
            (16, self.act),
            (8, self.schedule),
            (4, self.finish_terminating),
            (7, lambda: self.pass_time(rng.choice([1, 5, 31, 200]))),
            (1, lambda: self.broken.add(kind)),
            (1, self.restart),
        ]
        rng.choices([step for _, step in steps], [weight for weight, _ in steps])[0]()

    def pass_time(self, seconds):
        # The service makes a write, or hears that it failed, within seconds.
        while self.in_flight and seconds > 5:
            self.act()
        self.now += seconds
        self.decide()

    def settle(self):
        """Every part does its job at once, until nothing more happens at this moment."""
        for _ in range(200):
            self.finish_terminating()
            self.keep_workloads()
            self.schedule()
            self.catch_up()
            due = self.engine.next_decision
            if not self.in_flight and (due is None or due > self.now):
                return
            self.decide()
            while self.in_flight:
                self.act()
        raise AssertionError("promise 6: the cluster never came to rest")

    def calm(self, seconds):
        """Let time pass with nobody meddling."""
        end = self.now + seconds
        for _ in range(600):
            self.settle()
            self.judge.saw_rest(self)
            times = [pod.grace_ends for pod in self.truth["pod"].values()]
            soonest = min(filter(None, (*times, self.engine.next_decision)), default=None)
            if soonest is None or soonest > end:
                self.now = end
                return
            self.now = max(self.now, soonest)
        raise AssertionError("promise 6: the cluster never came to rest")
