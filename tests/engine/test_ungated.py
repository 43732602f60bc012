"""Pods that were Pending before quotagate could gate them."""

from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import Stage
from tests.engine.stage import Play

UNGATED = {"stage": Stage.UNMANAGED}


def land(play, *names, node="n0"):
    for name in names:
        play.change(name, stage=Stage.RUNNING, node=node, since=play.now)


def borrowed(size=8, **policy):
    play = Play(size, **policy)
    play.quota("owner", 8)
    play.quota("hog", 0, 16)
    play.add("running", "hog", 8, on="n0")
    return play


def test_by_themselves_they_evict_nobody_and_are_not_evicted_or_charged():
    play = borrowed()
    play.add_many("late", 3, "hog", 8, **UNGATED)
    play.add("entitled", "owner", 8, **UNGATED)
    play.wait(86400)
    assert (play.evicted, play.used("hog"), play.used("owner")) == ([], 8, 0)


def test_they_go_with_the_victims_and_no_sooner_if_they_would_take_the_room():
    play = borrowed(reclaim_delay=30)
    play.add_many("late", 2, "hog", 4, preemptible=False, **UNGATED)
    play.add("too-large", "hog", 9, **UNGATED)
    play.add("no-scheduler", "hog", 4, blocked_elsewhere=True, **UNGATED)
    play.add("outside", None, 4, **UNGATED)
    play.add("mine", "owner", 8)
    assert play.wait(29).evicted == []
    assert play.wait(1).evicted == ["late0", "late1", "running"]
    assert {each.for_pod.name for each in play.evictions} == {"mine"}
    assert play.running() == ["mine"]


def test_those_that_fit_in_what_is_left_over_stay():
    play = borrowed()
    play.add_many("late", 3, "hog", 2, **UNGATED)
    play.add("mine", "owner", 4)
    assert play.settle().evicted == ["late2", "running"]


def test_they_do_not_take_the_room_of_a_victim_that_an_earlier_leader_evicted():
    play = borrowed()
    play.change("running", grace_ends=play.now + 30)
    play.add("late", "hog", 8, **UNGATED)
    play.add("mine", "owner", 8)
    assert play.settle().evicted == ["late"]


def test_they_do_not_take_a_parents_room_through_the_victims_node():
    play = Play(8, 16)
    play.quota("parent", 16, 16, is_parent=True)
    play.quota("owner", 16, parent="parent")
    play.quota("hog", 0, parent="parent")
    play.add("running", "hog", 8, on="n0")
    play.add("late", "hog", 8, **UNGATED)
    play.add("mine", "owner", 16)
    assert play.settle().evicted == ["late", "running"]


def test_the_pending_members_of_a_gang_go_together():
    play = borrowed()
    play.gang("late", 3, "hog", 2, **UNGATED)
    play.add("mine", "owner", 4)
    assert play.settle().evicted == ["late-0", "late-1", "late-2", "running"]


def test_one_that_starts_above_a_max_is_evicted_and_one_within_it_stays():
    play = Play(64)
    play.quota("a", 0, 8)
    play.add("old", "a", 4, on="n0")
    play.add_many("late", 3, "a", 4, **UNGATED)
    land(play.settle(), "late0", "late1", "late2")
    assert play.settle().evicted == ["late1", "late2"]
    assert {each.cause for each in play.evictions} == {Cause.OVER_MAX}
    assert play.running() == ["late0", "old"]


def test_one_that_starts_before_enforcement_begins_runs_on():
    play = Play(64)
    play.quota("a", 0, 8)
    play.add("late", "a", 16, **UNGATED)
    land(play, "late")
    assert play.wait(3600).evicted == []


def test_a_gang_that_starts_above_a_max_leaves_whole_unless_it_can_spare_the_pod():
    for minimum, evicted in ((3, ["g-0", "g-1", "g-2"]), (2, ["g-2"])):
        play = Play(64)
        play.quota("a", 0, 8)
        play.gang("g", 3, "a", 4, minimum, **UNGATED)
        land(play.settle(), "g-0", "g-1", "g-2")
        assert play.settle().evicted == evicted
        assert {each.whole for each in play.evictions} == {minimum == 3}


def test_under_a_deadline_no_budget_or_grace_period_keeps_one_above_a_max():
    for deadline, expected in ((900, (True, 30)), (None, (False, None))):
        play = Play(64, reclaim_deadline=deadline)
        play.quota("a", 0, 8)
        play.add("late", "a", 16, grace=86400, **UNGATED)
        land(play.settle(), "late")
        assert [(each.force, each.grace) for each in play.settle().evictions] == [expected]
