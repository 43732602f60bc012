"""Pods that were released for a node that never came could take the room that a reclaim clears."""

import pytest

from quotagate.engine.model.objects import Stage
from tests.engine.strict import DAY, HOUR, MINUTE, StrictPlay, borrowed, cheap_and_dear


@pytest.mark.parametrize("comes_back", [False, True])
@pytest.mark.parametrize("arrives", [0, 100, HOUR])
@pytest.mark.parametrize(("nodes", "unplaced"), [(4, 3), (1, 1), (6, 5)])
def test_unplaced_borrowers_do_not_take_the_cleared_node(nodes, unplaced, arrives, comes_back):
    play = borrowed(nodes, capacity={"gpu": 8 * (nodes + unplaced + 1)})
    play.returning = {"b"} if comes_back else set()
    play.add_many("unplaced", unplaced, "b", 8)
    assert play.wait(arrives).gated() == []
    play.add("a", "a", 8)
    asked = play.now
    assert play.wait(DAY).running("a") == ["a"]
    assert play.started("a") <= asked + play.engine.policy.unschedulable_timeout + 2 * MINUTE
    assert len([eviction for eviction in play.evictions if eviction.pod.node]) == 1


def test_a_released_owner_does_not_evict_pods_whose_replacements_would_take_the_room():
    play = StrictPlay(4, capacity={"gpu": 9})
    for name, least in (("a", 4), ("b", 3), ("c", 2)):
        play.quota(name, least)
    play.returning = {"b"}
    play.add("slow", "c", 2, on="n0", grace_ends=play.now + HOUR)
    play.add("b0", "b", 2, on="n0", grace=0)
    play.add("b1", "b", 2, grace=0, stage=Stage.UNSCHEDULABLE, since=play.now)
    play.add("a", "a", 4, stage=Stage.UNSCHEDULABLE, since=play.now - HOUR)
    assert play.wait(30 * MINUTE).evicted == []
    assert "the others are within their own min" in play.why("a").message


@pytest.mark.parametrize("rivals", [1, 2])
def test_the_cheapest_victim_stays_if_its_quota_owes_no_more_than_the_rivals(rivals):
    play = cheap_and_dear()
    play.add_many("rival", rivals, "b", stage=Stage.UNSCHEDULABLE, since=play.now)
    play.add("a", "a")
    assert "is released, has no node yet" in play.wait(MINUTE).why("a").message
    assert play.wait(5 * MINUTE).running() == ["a", "cheap"]
    assert play.evicted == ["dear", *(f"rival{index}" for index in range(rivals))]


@pytest.mark.parametrize(("contested", "other"), [("n0", "n1"), ("n1", "n0")])
def test_an_owner_that_lacks_only_capacity_starts_once_its_rivals_are_overdue(contested, other):
    play = StrictPlay(capacity={"cpu": 4, "gpu": 4})
    for name in ("n0", "n1"):
        play.node(name, {"cpu": 2, "gpu": 1}, labels={"host": name})
    for name, least in (("a", 1), ("b", 0), ("c", 3)):
        play.quota(name, {"cpu": least, "gpu": least})
    one = {"cpu": 1, "gpu": 1}
    play.add("victim", "b", one, on=contested)
    play.add("stays", "c", one, on=other)
    play.add_many("rival", 2, "c", one, stage=Stage.UNSCHEDULABLE, since=play.now)
    play.add("a", "a", {"cpu": 1})
    assert "a" in play.wait(play.engine.policy.unschedulable_timeout).running()
    assert play.evicted in ([], ["victim"])


def test_a_pod_that_is_about_to_land_is_no_cheaper_a_victim_than_one_that_runs():
    play = StrictPlay(2, reclaim_delay=30)
    play.quota("a", 1)
    play.quota("b")
    play.add("low", "b", on="n0")
    play.add("high", "b", priority=9, stage=Stage.RELEASED)
    play.add("a", "a")
    assert play.wait(2 * MINUTE).evicted == ["low"]


def test_only_the_member_of_a_gang_that_fits_there_may_use_a_node_that_is_held():
    play = StrictPlay(3, 1, reclaim_delay=30)
    for name, least in (("a", 2), ("b", 0), ("c", 2)):
        play.quota(name, least)
    play.add("b", "b", 2, on="n0")
    play.terminate("b")
    play.add("a", "a", 2)
    play.settle().gang("g", 2, "c")
    play.settle()
    assert sorted(play.avoided[name] for name in ("g-0", "g-1")) == [("n0",), ("n1",)]
