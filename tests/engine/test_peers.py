"""Rules among pods: host ports, pod affinity and anti-affinity, and topology spread."""

import random

import pytest

from quotagate.engine.model.decisions import Reason, Release
from quotagate.engine.model.objects import GangSpec, Stage, Topology
from quotagate.engine.model.selectors import (
    HostPort,
    Peers,
    Placement,
    PodSelector,
    Requirement,
    Spread,
)
from quotagate.simulation.scheduler import Scheduler
from tests.engine.stage import Play


class Zones(Play):
    """Nodes of 4 GPUs in the zones named, and a scheduler that knows the rules."""

    def __init__(self, zones, **policy):
        super().__init__(**policy)
        for index, zone in enumerate(zones):
            self.node(f"n{index}", 4, labels={"host": f"n{index}", "zone": zone})
        self.quota("a", 4 * len(zones))
        self.quota("b")
        self.preferred = {}

    def fill(self):
        for node in self.nodes:
            self.add_many(f"b-{node}-", 4, "b", on=node)
        return self

    def homes(self, prefix):
        return sorted(self.pods[name].node for name in self.running(prefix))

    def node_for(self, pod):
        scheduler = Scheduler(self.nodes.values())
        for other in self.pods.values():
            if other.node:
                scheduler.add(other)
        avoided = self.avoided.get(pod.uid, ())
        return scheduler.node_for(Release(pod, "", avoided, (), self.preferred.get(pod.uid)))

    def settle(self):
        decide = self.engine.decide

        def noting(now):
            for action in decide(now):
                if isinstance(action, Release):
                    self.preferred[action.pod.uid] = action.prefer_node
                yield action

        self.engine.decide = noting
        try:
            return super().settle()
        finally:
            del self.engine.decide

    def _fits(self, pod, node):
        return self.node_for(pod) == node.name


def of(app, topology="host"):
    return PodSelector(topology, (Requirement("app", "In", (app,)),), frozenset(["ns"]))


def ruled(app="srv", **peers):
    return {"labels": {"app": app}, "placement": Placement(peers=Peers(**peers))}


ONE_PER_NODE = [
    ruled(anti_affinity=(of("srv"),)),
    ruled(ports=(HostPort(80),)),
    ruled(spread=(Spread(of("srv")),)),
]


@pytest.mark.parametrize("rule", ONE_PER_NODE)
@pytest.mark.parametrize("count", [4, 12])
@pytest.mark.parametrize("together", [False, True])
def test_replicas_that_repel_each_other_take_one_victim_on_each_node(rule, count, together):
    play = Zones("x" * count, evictions_per_minute=1000).fill()
    (play.gang if together else play.add_many)("srv", count, "a", **rule)
    play.wait(60)
    assert play.homes("srv") == sorted(play.nodes)
    assert sorted(each.pod.node for each in play.evictions) == sorted(play.nodes)


@pytest.mark.parametrize("rule", [*ONE_PER_NODE, ruled()])
def test_replicas_that_are_released_together_cannot_take_each_others_node(rule):
    play = Zones("xxxx").fill()
    play.lingers = True
    for index, node in enumerate(play.nodes):
        # Plans on four nodes, whatever the rule.
        play.change(f"b-{node}-0", priority=-1)
        play.add(f"srv{index}", "a", **rule)
    play.settle().delete(*play.evicted)
    releases = [each for each in play.engine.decide(play.now) if each]
    open_to = [sorted(play.nodes.keys() - set(release.avoid)) for release in releases]
    assert sorted(open_to) == [[node] for node in play.nodes]


def test_a_released_pod_whose_node_was_taken_is_not_told_that_there_is_room():
    play = Zones("x").fill()
    play.add("srv", "a")
    play.schedules = False
    assert "A node has room" in play.settle().why("srv").message
    play.add("intruder", None, on="n0")
    assert "A node has room" not in play.why("srv").message


def test_the_victim_is_the_pod_that_holds_the_port():
    play = Zones("x")
    play.add("holder", "b", on="n0", **ruled("other", ports=(HostPort(80),)))
    play.add("bystander", "b", on="n0", since=play.now + 1)
    play.add("srv", "a", **ruled(ports=(HostPort(80, address="192.0.2.1"),)))
    assert play.wait(5).evicted == ["holder"]
    assert play.running("srv")


def test_a_borrower_cannot_keep_an_owner_out_of_a_zone_by_anti_affinity():
    play = Zones("xx")
    play.add("squatter", "b", on="n1", **ruled("other", anti_affinity=(of("srv", "zone"),)))
    play.add("srv", "a", labels={"app": "srv"})
    assert play.wait(5).evicted == ["squatter"]
    assert play.running("srv")


def test_nobody_is_evicted_until_the_partner_runs_and_then_on_its_node():
    play = Zones("xy").fill()
    play.add("srv", "a", **ruled(affinity=(of("db"),)))
    assert play.wait(600).evicted == []
    assert "its pod affinity is not met on any node" in play.why("srv").message
    play.delete("b-n1-0")
    assert "its pod affinity is not met on any node" in play.why("srv").message
    play.add("db", "a", labels={"app": "db"})
    play.wait(60)
    assert play.homes("srv") == play.homes("db") == ["n1"]
    assert len(play.evicted) == 1


def test_a_pod_whose_partner_is_on_a_full_node_is_told_why_the_free_node_will_not_do():
    play = Zones("xy")
    play.add("db", "a", 4, on="n0", labels={"app": "db"})
    play.add("srv", "a", **ruled(affinity=(of("db"),)))
    assert (
        "1 node has room, but on 1 its pod affinity is not met" in play.settle().why("srv").message
    )


def test_a_pod_that_is_repelled_lets_its_like_pass_and_wakes_when_the_zone_is_clear():
    play = Zones("xx")
    play.quota("a", 8, 1)
    play.add("guard", "a", on="n1")
    play.add("first", "a", labels={"app": "srv"})
    play.add("second", "a")
    play.settle()
    play.change("guard", **ruled("guard", anti_affinity=(of("srv", "zone"),)))
    play.quota("a", 8, 8)
    assert play.settle().gated() == ["first"]
    assert play.why("first").reason is Reason.NO_NODE
    play.change("guard", placement=Placement())
    assert play.settle().gated() == []


def test_a_gang_that_attracts_itself_finds_the_zone_that_holds_it():
    play = Zones("xyy")
    play.gang("srv", 2, "a", 4, **ruled(affinity=(of("srv", "zone"),)))
    assert play.settle().homes("srv") == ["n1", "n2"]


def test_room_that_the_scheduler_clears_for_a_pod_is_neither_given_away_nor_cleared_twice():
    play = Zones("xy").fill()
    play.schedules = False
    play.change("b-n0-0", grace_ends=play.now + 30)
    play.add("urgent", "a", stage=Stage.UNSCHEDULABLE, nominated_node="n0")
    play.add("borrower", "b")
    play.delete("b-n0-0")
    assert (play.wait(20).evicted, play.gated()) == ([], ["borrower"])


@pytest.mark.parametrize("seed", range(20))
def test_whatever_comes_and_goes_a_pod_waits_only_if_no_node_would_take_it(seed):
    rng = random.Random(seed)
    play = Zones(rng.choices("xyz", k=4), hold_after=10**6)
    play.quota("a", 8)
    play.quota("b", 8)

    def some():
        return of(rng.choice("pq"), rng.choice(["host", "zone"]))

    for step in range(40):
        rules = {
            "ports": (HostPort(80),),
            "affinity": (some(),),
            "anti_affinity": (some(),),
            "spread": (Spread(some()),),
        }
        chosen = {name: rule for name, rule in rules.items() if rng.random() < 0.2}
        app = rng.choice("pqr")
        if play.pods and rng.random() < 0.35:
            play.delete(rng.choice(sorted(play.pods)))
        elif play.pods and rng.random() < 0.1:
            play.change(rng.choice(sorted(play.pods)), labels={"app": app})
        else:
            fields = ruled(app, **chosen) if chosen else {"labels": {"app": app}}
            play.add(f"p{step}", rng.choice("ab"), rng.choice([1, 2]), **fields)
        evicted = len(play.evictions)
        play.wait(1)
        for eviction in play.evictions[evicted:]:
            assert play.pods[eviction.for_pod.uid].stage is not Stage.GATED
        if all(pod.node or pod.stage is Stage.GATED for pod in play.pods.values()):
            assert [name for name in play.gated() if play.node_for(play.pods[name])] == []
    play.delete(*play.pods)
    index = play.settle().engine._cache.peers
    assert not (index.rules or index.ports or index._entries or index._anchored)


def test_a_pod_that_lacks_quota_room_goes_to_the_partner_that_need_not_be_evicted():
    play = Zones("xx")
    play.quota("dept", 2, 2, is_parent=True)
    play.quota("a", 1, parent="dept")
    play.quota("b", parent="dept")
    play.add("cheap", "b", on="n0", **ruled("db"))
    play.add("pinned", "b", on="n1", preemptible=False, **ruled("db"))
    play.add("srv", "a", **ruled(affinity=(of("db"),)))
    play.wait(60)
    assert (play.evicted, play.homes("srv")) == (["cheap"], ["n1"])


def test_a_gang_that_shares_a_node_within_one_zone_finds_the_node_with_room_for_all():
    play = Zones("xx", reclaim="off")
    play.add_many("there", 3, "a", on="n0")
    spec = GangSpec(2, topologies=(Topology("zone"),))
    play.add_many("srv", 2, "a", gang="g", gang_spec=spec, **ruled(affinity=(of("srv"),)))
    assert play.settle().homes("srv") == ["n1", "n1"]
