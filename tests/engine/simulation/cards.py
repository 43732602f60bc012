"""Shared cards: a world of its own, in which a scheduler puts each part on any card that has room.

It reckons in thousandths, with no engine code. A pod's size is what the node gives it.
"""

import random
from collections import Counter
from itertools import combinations, count

from quotagate.engine.engine import Engine
from quotagate.engine.model.cards import Part, Sharing, Via
from quotagate.engine.model.decisions import Release
from quotagate.engine.model.fractions import from_thousandths, thousandths
from quotagate.engine.model.objects import Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy

TEAMS = ("a", "b", "c")
CARD, REPLICAS = 1000, 4


class Cards:
    def __init__(self, seed, seen):
        self.rng, self.seen = random.Random(f"{seed} cards"), seen
        rng, self.now, self.numbers = self.rng, 1_000_000, count()
        # By node: how many cards, and whether a device plug-in cuts each into replicas.
        self.nodes = {f"n{n}": (rng.choice([1, 2, 2, 3]), False) for n in range(rng.choice([1, 2]))}
        if rng.random() < 0.3:
            self.nodes["sliced"] = (1, True)
        self.mins, left = (
            {},
            sum(cards for cards, sliced in self.nodes.values() if not sliced) * CARD,
        )
        for team in TEAMS:
            self.mins[team] = min(rng.choice([0, 500, 1000, 1000, 2000]), left)
            left -= self.mins[team]
        self.maxes = {t: least + rng.choice([500, 1000, 9000]) for t, least in self.mins.items()}
        self.pods, self.cards_of, self.avoided, self.evictions = {}, {}, {}, []
        self.restart()

    def restart(self):
        self.engine = engine = Engine(Policy())
        facts = [(engine.set_pod, pod, self.now) for pod in self.pods.values()]
        for team in TEAMS:
            bounds = ({"gpu": from_thousandths(each[team])} for each in (self.mins, self.maxes))
            facts.append((engine.set_quota, QuotaSpec(team, *bounds)))
        for name, (cards, is_sliced) in self.nodes.items():
            slices = Sharing("gpu", slices=(("gpu", from_thousandths(CARD // REPLICAS)),))
            node = Node(name, {"gpu": cards, "share": 99})
            if is_sliced:
                node = Node(name, {"gpu": cards * REPLICAS}, {"gpu": cards}, sharing=slices)
            facts.append((engine.set_node, node))
        for tell, *fact in self.rng.sample(facts, len(facts)):
            tell(*fact)

    # Users

    def submit(self, team=None, size=None):
        rng, name = self.rng, f"p{next(self.numbers)}"
        team = team or rng.choice(TEAMS)
        share, number = size or rng.choice(
            [(200, 1), (300, 1), (500, 1), (500, 2), (700, 1), (CARD, 1)]
        )
        pod = Pod(name, "ns", name, {"gpu": 1}, {"gpu": 1}, quota=team, created=self.now)
        if share < CARD:
            part = Part("gpu", number, Via.SCHEDULER, from_thousandths(share))
            pod = pod._replace(requests={"share": 1}, charge={}, parts=(part,))
        self.put(pod._replace(grace=rng.choice([0, 30])))

    def put(self, pod):
        self.pods[pod.uid] = pod
        self.engine.set_pod(pod, self.now)

    def remove(self, pod):
        del self.pods[pod.uid]
        self.cards_of.pop(pod.uid, None)
        self.engine.remove_pod(pod.uid, self.now)

    # The reckoning

    def size(self, pod, node=None):
        """Of each card, and how many. With no node, the most that it could be."""
        if pod.parts:
            return thousandths(pod.parts[0].memory), pod.parts[0].number
        is_sliced = self.nodes.get(node or pod.node, (0, False))[1]
        return CARD // REPLICAS if is_sliced else CARD, 1

    def used(self, gone=()):
        used = Counter()
        for pod in self.pods.values():
            if pod.stage is not Stage.GATED and pod not in gone:
                share, number = self.size(pod)
                used[pod.quota] += share * number
        return used

    def free_cards(self, pod, node, gone=()):
        """Those of that node on which its part has room."""
        cards, is_sliced = self.nodes[node]
        free = dict.fromkeys(range(cards), CARD)
        for other in self.pods.values():
            if other.node == node and other not in gone:
                for card in self.cards_of[other.uid]:
                    free[card] -= self.size(other)[0]
        if is_sliced and pod.parts:
            return []
        return [card for card, room in free.items() if room >= self.size(pod, node)[0]]

    def nodes_for(self, pod, gone=()):
        return [n for n in self.nodes if len(self.free_cards(pod, n, gone)) >= self.size(pod)[1]]

    # Kubernetes

    def schedule(self):
        pending = [p for p in self.pods.values() if not p.node and p.stage is not Stage.GATED]
        for pod in self.rng.sample(pending, len(pending)):
            if nodes := [n for n in self.nodes_for(pod) if n not in self.avoided.get(pod.uid, ())]:
                node = self.rng.choice(nodes)
                cards = self.rng.sample(self.free_cards(pod, node), self.size(pod)[1])
                self.cards_of[pod.uid] = cards
                parts = tuple(each._replace(cards=tuple(map(str, cards))) for each in pod.parts)
                self.put(pod._replace(stage=Stage.RUNNING, node=node, since=self.now, parts=parts))
            elif pod.stage is Stage.RELEASED:
                self.seen["parts that lost their card to one released with them"] += 1
                self.put(pod._replace(stage=Stage.UNSCHEDULABLE, since=self.now))

    def decide(self):
        for action in filter(None, list(self.engine.decide(self.now))):
            if isinstance(action, Release):
                pod = self.pods[action.pod.uid]
                assert self.nodes_for(pod), f"{pod.name} was released, and no card would take it"
                self.avoided[pod.uid] = action.avoid
                self.put(pod._replace(stage=Stage.RELEASED))
                assert self.used()[pod.quota] <= self.maxes[pod.quota], "promise 1: parts"
                self.seen["parts admitted"] += bool(pod.parts)
            else:
                self.evict([self.pods[each.pod.uid] for each in action.per_pod()])

    def evict(self, victims):
        for pod in victims:
            leaving = [p for p in self.pods.values() if p.grace_ends]
            assert self.used(leaving)[pod.quota] > self.mins[pod.quota], "promise 9: parts"
            self.seen["parts evicted"] += bool(pod.parts)
            self.evictions.append(pod)
            self.put(pod._replace(grace_ends=self.now + (pod.grace if pod.node else 0)))
            # Its owner makes it again.
            self.submit(pod.quota, self.size(pod, "any"))

    def calm(self, seconds):
        end = self.now + seconds
        for _ in range(2000):
            for pod in [p for p in self.pods.values() if (p.grace_ends or end + 1) <= self.now]:
                self.remove(pod)
            self.schedule()
            times = [pod.grace_ends for pod in self.pods.values()]
            soonest = min(filter(None, (*times, self.engine.next_decision)), default=end + 1)
            if soonest > self.now:
                self.check_that_cleared_cards_are_taken()
            if soonest > end:
                self.now = end
                return
            self.now = max(self.now, soonest)
            self.decide()
            assert not self.engine.repeated_plans, "promise 6: plans undo each other"
        raise AssertionError("promise 6: the cards never came to rest")

    # The judge

    def check_books(self):
        assert self.engine.recount() == [], "promise 3"
        for team in TEAMS:
            assert thousandths(self.engine.used(team)["gpu"]) == self.used()[team], (
                "promise 3: parts"
            )

    def check_that_cleared_cards_are_taken(self):
        if all(
            not pod.grace_ends and pod.stage is not Stage.RELEASED for pod in self.pods.values()
        ):
            states = {str(row.state) for row in self.engine.reservations()}
            assert "Draining" not in states, "promise 4: a card has been cleared, and is idle"

    def check_room(self):
        if self.engine.reservations() or any(
            pod.stage is Stage.UNSCHEDULABLE for pod in self.pods.values()
        ):
            return
        used, capacity = self.used(), sum(cards for cards, _ in self.nodes.values()) * CARD
        for pod in (pod for pod in self.pods.values() if not pod.node):
            share, number = self.size(pod)
            is_within = used[pod.quota] + share * number <= self.maxes[pod.quota]
            if is_within and used.total() + share * number <= capacity:
                self.seen["waits for a card"] += 1
                assert not self.nodes_for(pod), f"promise 4: {pod.name} has a card"

    def check_guarantees(self):
        """Whoever waits within its min, with nobody ahead, has no borrowers that would do."""
        used = self.used()
        for team in TEAMS:
            own = [p for p in self.pods.values() if p.quota == team and not p.node]
            share, number = self.size(own[0]) if own else (0, 0)
            if len(own) != 1 or own[0].stage is not Stage.GATED:
                continue
            if used[team] + share * number <= self.mins[team]:
                self.seen["guarantees of cards"] += 1
                owed = next(self._owed_sets(own[0]), None)
                wait = self.engine.why(own[0].uid, self.now)
                assert owed is None or wait.rival, f"promise 2: {own[0].name} waits: {wait.message}"

    def _owed_sets(self, pod):
        share, number = self.size(pod)
        capacity = sum(cards for cards, _ in self.nodes.values()) * CARD
        for node in self.nodes:
            there = [p for p in self.pods.values() if p.node == node and p.quota != pod.quota]
            for victims in (each for n in range(6) for each in combinations(there, n)):
                left = self.used(victims)
                has_room = left.total() + share * number <= capacity
                owe = all(
                    left[p.quota] + self.size(p)[0] * self.size(p)[1] > self.mins[p.quota]
                    for p in victims
                )
                if has_room and owe and node in self.nodes_for(pod, victims):
                    yield victims


def check(seed, seen):
    world = Cards(seed, seen)
    rng = world.rng
    for _ in range(8):
        for _ in range(rng.choice([1, 1, 2, 4])):
            world.submit()
        world.calm(rng.choice([1, 20, 100]))
        for pod in [pod for pod in world.pods.values() if rng.random() < 0.15]:
            world.remove(pod)
        if rng.random() < 0.1:
            world.restart()
        world.calm(rng.choice([1, 100]))
        world.check_books()
        world.check_room()
    world.calm(2 * 24 * 3600)
    for team in filter(world.mins.get, TEAMS):
        # The others take what it leaves, and then it wants its min back.
        for pod in [pod for pod in world.pods.values() if pod.quota == team or not pod.node]:
            world.remove(pod)
        for _ in range(4):
            world.submit(rng.choice([other for other in TEAMS if other != team]))
            world.calm(10)
        world.submit(team, (min(world.mins[team], CARD), 1))
        world.calm(1000)
        world.check_guarantees()
    world.calm(2 * 24 * 3600)
    before = len(world.evictions)
    world.calm(24 * 3600)
    assert len(world.evictions) == before, "promise 6: parts go on being evicted"
