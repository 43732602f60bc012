"""Nodes that are cordoned, dead or being replaced."""

import pytest

from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.terms import Terms
from tests.engine.strict import DAY, HOUR, MINUTE, SteeredPlay


def cordon(play, *names):
    for name in names:
        play.node(name, 8, usable=False, unavailable_since=play.now)


def half_drained(**policy):
    """Quota a fills the two nodes that are left, within its min, and b asks for its own."""
    play = SteeredPlay(8, 8, 8, 8, **policy)
    play.quota("a", 16), play.quota("b", 16)
    play.returning.add("a")
    for index in range(2):
        play.add(f"a{index}", "a", 8, on=f"n{index}", labels={"app": "a"})
    cordon(play, "n2", "n3")
    play.add_many("b", 2, "b", 8)
    return play


@pytest.mark.parametrize(("priority", "running"), [(0, (1, 1)), (10, (0, 2)), (-10, (2, 0))])
def test_nobody_is_evicted_for_half_an_hour_and_then_mins_shrink(priority, running):
    play = half_drained()
    play.engine.set_terms("b", Terms(priority=priority))
    assert play.wait(30 * MINUTE).evictions == []
    play.wait(10 * MINUTE)
    assert (len(play.running("a")), len(play.running("b"))) == running
    assert len(play.wait(DAY).evictions) == 2 - running[0]


def test_a_short_outage_costs_nobody_anything():
    play = half_drained().wait(29 * MINUTE)
    play.node("n2", 8), play.node("n3", 8)
    assert (len(play.wait(DAY).running()), play.evictions) == (4, [])


def test_work_within_its_configured_min_keeps_its_disruption_budget():
    play = half_drained()
    play.budget("a", app="a")
    assert (play.wait(DAY).evictions, play.why("b0").reason) == ([], Reason.DISRUPTION_BUDGET)


def test_what_still_runs_on_a_node_that_is_out_is_capacity():
    play = SteeredPlay(8, 8)
    play.quota("a", 8), play.quota("b", 8)
    play.add("a", "a", 6, on="n0")
    cordon(play, "n0")
    assert play.wait(HOUR).engine.capacity()["gpu"] == 14
    play.delete("a")
    assert play.settle().engine.capacity()["gpu"] == 8


def test_a_rolling_upgrade_evicts_nobody():
    play = SteeredPlay(8, 8, 8, 8)
    play.quota("a", 16), play.quota("b", 16)
    for index, quota in enumerate("aabb"):
        play.add(f"{quota}{index}", quota, 8, on=f"n{index}")
    for index, quota in enumerate("aabb"):
        cordon(play, f"n{index}")
        play.delete(f"{quota}{index}")
        play.add(f"{quota}{index}-again", quota, 8)
        play.wait(5 * MINUTE).engine.remove_node(play.nodes.pop(f"n{index}").name)
        assert play.wait(15 * MINUTE).engine.capacity()["gpu"] == 32
        play.node(f"new{index}", 8)
        assert play.settle().engine.capacity()["gpu"] == 32
    assert (len(play.wait(DAY).running()), play.evictions) == (4, [])


def test_a_pod_that_only_nodes_which_are_out_could_take_is_told_so():
    play = SteeredPlay(8, 4)
    play.quota("a", 8)
    cordon(play, "n0")
    play.wait(HOUR).add("a", "a", 8)
    assert "it may fit once they are back" in play.settle().why("a").message
