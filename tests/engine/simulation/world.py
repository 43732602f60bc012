"""A cluster that misbehaves on purpose, and the engine that watches it from a distance."""

import random
from collections import Counter, defaultdict, deque
from itertools import count

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Cause, Release, ReservationState
from quotagate.engine.model.objects import Narrowed, OwnerNotes, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.model.selectors import NODE_NAME, Requirement
from quotagate.engine.model.terms import NO_TERMS
from tests.engine.simulation import makers, scheduler, users
from tests.engine.simulation.evictions import FOR_A_POD
from tests.engine.simulation.plain import Decided, Plain

KINDS = ("quota", "terms", "node", "disruption_budget", "pod")
HOUR = 3600
_UNPLACED = (Stage.RELEASED, Stage.UNSCHEDULABLE)
# The steps that the engine may take in a day with no new fact.
_MOST_STEPS = 3000
_BUDGET_LAG = 5


class World:
    """`as_shipped`: on default settings, and half of the time with quotas that name only GPUs."""

    def __init__(self, seed, judge, *, as_shipped=False):
        self.rng = rng = random.Random(f"{seed} {as_shipped}")
        self.judge = judge
        self.policy = Policy() if as_shipped else makers.random_policy(rng)
        self.as_shipped, self.names_cpu = as_shipped, not as_shipped or rng.random() < 0.5
        self.edits_quotas = rng.random() < 0.4
        self.has_policies = rng.random() < 0.3
        self.has_rules, self.has_claims = rng.random() < 0.3, rng.random() < 0.2
        self.has_pool = rng.random() < 0.15
        self.flavors = list(makers.FLAVORS.values()) if rng.random() < 0.3 else []
        # Its own stream, so that a seed without these gives the world that it always gave.
        self.extra_rng = random.Random(f"{seed} {as_shipped} extra")
        self.has_services = self.extra_rng.random() < 0.3
        self.urgent_rng = random.Random(f"{seed} {as_shipped} urgent")
        self.has_urgent_work = self.urgent_rng.random() < 0.15
        # What the service has put on record, by owner.
        self.notes = {}
        self.is_calm = False
        self.now = self.last_ended = 1_000_000
        # When the engine last heard of a change to a policy or the tree.
        self.edited_at = 0
        self.watched_from = 0
        # While this is a set: the workloads that have had a plan, however briefly.
        self.had_a_plan = None
        self.truth = {kind: {} for kind in KINDS}
        self.workloads, self.old_nodes, self.told_flavor = {}, {}, {}
        self.numbers = count()
        # The first two fill the cluster before the others come.
        self.teams = rng.sample(makers.LEAVES, len(makers.LEAVES))
        self._build()
        self.restart()
        for _ in range(5):
            users.submit(self, self.teams[:2])
        self.calm(rng.choice([0, 0, 0, 5 * HOUR, 200 * HOUR]))

    def _build(self):
        rng, truth = self.rng, self.truth
        for name in (*makers.PARENTS, *makers.LEAVES):
            truth["quota"][name] = users.random_quota(self, name)
            if self.has_policies and rng.random() < 0.25:
                truth["terms"][name] = users.random_terms(self, name)
        for name in ("n0", "n1", "n2")[: rng.choice([1, 2, 2, 2, 3])]:
            truth["node"][name] = makers.random_node(rng, name)
        if self.has_pool:
            truth["node"][makers.POOL_NODE] = node = makers.random_pool_node(rng)
            pool = makers.pool_of(node)
            truth["quota"][makers.POOL] = pool if self.names_cpu else makers.without_cpu(pool)

    def plain(self, *, true=False):
        """The cluster as the engine has been told it, or as it truly is."""
        if true:
            decided = Decided(flavors=self.told_flavor)
            return Plain(self.policy, self.truth, self.now, self.flavors, decided)
        seen = {**self.view, "pod": {**self.view["pod"], **self.reserved}}
        return Plain(self.policy, seen, self.now, self.flavors, self._decided(seen["pod"]))

    def _decided(self, pods):
        """The flavor that a waiting pod counts in, and held nodes, are the engine's to say."""
        engine, held, pledged, closed = self.engine, [], [], []
        expected = {each.pod.uid: each for each in engine.expected_pods()}
        for row in engine.reservations():
            pods_held = pledged if row.state is ReservationState.PLANNED else held
            for each in row.pods:
                if not each.pod.namespace:
                    # A window's stand-in is a whole node or an amount, and no pod.
                    pod = each.pod._replace(labels={"app": "", "user": ""})
                    if row.state is ReservationState.READY:
                        closed.append((pod.quota, each.node))
                    else:
                        is_on_a_node = row.state is not ReservationState.GATHERING
                        pods_held.append((pod, each.node if is_on_a_node else None))
                elif row.state is not ReservationState.GATHERING:
                    pods_held.append((each.pod, each.node))
                    expected |= {each.pod.uid: each} if each.is_placeholder else {}
        flavors = {uid: flavor for uid, each in expected.items() for flavor in each.flavors}
        if self.flavors:
            flavors |= {uid: f for uid in pods if engine.pod(uid) for f in engine.flavors_of(uid)}
        notices = (
            ((uid, engine.notice(uid)) for uid in pods) if pledged or self.has_policies else ()
        )
        return Decided(
            self.released,
            frozenset(self.evicted),
            flavors,
            frozenset(uid for uid, notice in notices if notice and notice.cause in FOR_A_POD),
            tuple(held),
            tuple(pledged),
            tuple(each.pod for each in expected.values()),
            frozenset(self.judge.winning_pods),
            tuple(closed),
            {uid: each.replaces for uid, each in expected.items() if each.replaces},
        )

    def budgets_as_spent(self):
        """A budget counts an eviction for the few seconds that its status needs to show it."""
        recent = [uid for uid, at in self.evicted.items() if at + _BUDGET_LAG > self.now]
        spent = Counter(uid.rpartition("-")[0] for uid in recent)
        budgets = self.view["disruption_budget"].values()
        return [each._replace(allowed=max(each.allowed - spent[each.name], 0)) for each in budgets]

    # The watch

    def restart(self):
        self.engine, self.started_at = Engine(self.policy), self.now
        self.view = {kind: {} for kind in KINDS}
        self.streams = {kind: deque() for kind in KINDS}
        self.broken, self.in_flight = set(), []
        # By UID: since when a pod counts as released, and since when the engine knows it.
        self.released, self.told_at = {}, {}
        self.evicted, self.refused_at, self.reserved = {}, {}, {}
        # The pods whose notice was given or withdrawn in the current cycle.
        self.named_in_cycle = set()
        self.had_reservations, self._steps, self._quiet_since = False, 0, self.now
        for flavor in self.flavors:
            self.engine.set_flavor(flavor)
        for owner, notes in self.notes.items():
            self.engine.set_owner_notes(owner, notes)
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
        self._steps, self._quiet_since = 0, self.now
        if kind in ("quota", "terms") and self.workloads and old != value:
            self.edited_at = self.now
        match kind, value:
            case "pod", None:
                self.last_ended = self.now
                engine.remove_pod(key, self.now)
            case "pod", _:
                for ticket in value.tickets:
                    self.reserved.pop(ticket, None)
                self.told_at.setdefault(key, self.now)
                if value.stage is not Stage.GATED:
                    self.released.setdefault(key, min(value.since or self.now, self.now))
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
        # An eviction that the watch has not shown within a minute is taken as lost.
        self.evicted = {uid: at for uid, at in self.evicted.items() if at + 60 > self.now}
        if self.now > self._quiet_since + 24 * HOUR:
            self._steps, self._quiet_since = 0, self.now
        actions, self.named_in_cycle = [], set()
        self.engine.take_changed()
        self.had_reservations = bool(self.is_calm and self.engine.reservations())
        for action in self.engine.decide(self.now):
            self._steps += 1
            assert self._steps < _MOST_STEPS, "promise 6: much work with no new fact"
            if action is not None:
                actions += [action] if isinstance(action, Release) else action.per_pod()
                continue
            self._take(actions)
            if self.had_a_plan is not None:
                rows = (row for row in self.engine.reservations() if row.victims)
                self.had_a_plan.update(row.pods[0].pod.labels.get("app") for row in rows)
            if interrupted and self.rng.random() < 0.2:
                self.deliver(self.rng.choice(KINDS))
        self._take(actions)
        assert not self.engine.repeated_plans, "promise 6: plans undo each other"
        self.judge.saw_cycle(self)

    def _take(self, actions):
        """The actions that the engine gave with no pause between them."""
        if not actions:
            return
        again = set(self.evicted)
        self.named_in_cycle |= self.engine.take_changed().notices
        for action in actions:
            decided = self.released if isinstance(action, Release) else self.evicted
            decided[action.pod.uid] = self.now
        plain = self.plain()
        self.had_reservations = self.had_reservations or bool(self.engine.reservations())
        self.judge.saw(self, actions, plain, again=again)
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
            self.evicted.pop(pod.uid, None)
            self.refused_at[pod.uid] = self.now
            self.engine.eviction_refused(pod.uid, "429", self.now)
        elif action.cause is Cause.RUN_TIME_LIMIT:
            self.workloads.pop(pod.labels["app"], None)
            self.delete(pod, action.grace)
        else:
            if action.moved_at is not None:
                self.notes[pod.owner_key] = OwnerNotes(moved_at=action.moved_at)
                self.engine.set_owner_notes(pod.owner_key, self.notes[pod.owner_key])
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
        # No node comes here, so a pinned pod would ask again every hour. `growth` judges that.
        asks_in_vain = self.policy.capacity and release.narrowed is Narrowed.PINNED
        narrowed = None if asks_in_vain else release.narrowed
        return pod._replace(stage=Stage.RELEASED, placement=placement, narrowed=narrowed)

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
        by_app = defaultdict(list)
        for pod in self.truth["pod"].values():
            if pod.grace_ends is None:
                by_app[pod.labels["app"]].append(pod)
        for name, workload in self.workloads.items():
            pods = by_app[name]
            leader = next((pod for pod in pods if pod.leader), None)
            if workload.leader and not (leader and leader.node):
                for pod in pods:
                    if not pod.leader:
                        self.delete(pod)
                if not leader:
                    self.create(workload.leader)
            elif workload.template.deployment:
                self._keep_replicas(workload, pods)
            elif workload.members:
                there = {(pod.role, pod.ordinal) for pod in pods}
                for member in workload.members:
                    if (member.role, member.ordinal) not in there:
                        self.create(member)
            elif not workload.is_lazy:
                for _ in range(workload.count + bool(leader) - len(pods)):
                    self.create(workload.template)

    def _keep_replicas(self, workload, pods):
        """A rolling update with a surge of one, in which no replica may be unavailable."""
        template, replicas = workload.template, workload.count
        old = [pod for pod in pods if pod.owner != template.owner]
        new = len(pods) - len(old)
        ready = sum(bool(pod.node) and pod.ready for pod in pods)
        for pod in sorted(old, key=lambda pod: bool(pod.node) and pod.ready):
            is_ready = bool(pod.node) and pod.ready
            if len(old) + new > replicas and (ready > replicas or not is_ready):
                ready -= is_ready
                old.remove(pod)
                self.delete(pod)
        for _ in range(min(replicas - new, replicas + 1 - new - len(old))):
            self.create(template)

    def create(self, template):
        name = f"{template.labels['app']}-{next(self.numbers)}"
        pod = template._replace(uid=name, name=name, created=self.now)
        ticket = pod._replace(uid=f"ticket-{name}")
        if self.rng.random() < 0.5 and (release := self.engine.reserve(ticket, self.now)):
            self.reserved[ticket.uid] = ticket._replace(stage=Stage.RELEASED)
            self.judge.saw(self, [release], self.plain())
            pod = self._steered(pod, release)._replace(fast=True, tickets=(ticket.uid,))
        self.write("pod", name, pod)

    def node_for(self, pod):
        """Any node that has room: the scheduler promises no more."""
        pods, nodes = self.truth["pod"].values(), self.truth["node"]
        placed = [(p, nodes[p.node]) for p in pods if p.node and p.stage is not Stage.SUCCEEDED]
        names = [
            node.name
            for node in nodes.values()
            if scheduler.selects(pod, node) and scheduler.has_its_partners(pod, node, placed)
            if not scheduler.lacks(node, [pod], [p for p, where in placed if where is node])
            if not scheduler.is_repelled(pod, node, placed)
        ]
        return self.rng.choice(names) if names else None

    def schedule(self):
        pending = [pod for pod in self.truth["pod"].values() if pod.stage in _UNPLACED]
        for pod in self.rng.sample(pending, len(pending)):
            if node := self.node_for(pod):
                landed = pod._replace(stage=Stage.RUNNING, node=node, since=self.now)
                self.write("pod", pod.uid, landed._replace(narrowed=None))
            elif pod.stage is Stage.RELEASED:
                self.write("pod", pod.uid, pod._replace(stage=Stage.UNSCHEDULABLE, since=self.now))

    # The two phases

    def unruly_step(self):
        rng = self.rng
        kind = rng.choice([*KINDS, "pod", "pod", "pod"])
        steps = [
            (16, lambda: users.meddle(self)),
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
