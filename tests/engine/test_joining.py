"""A plan owns its victims. What they free beyond its need is for those that join it."""

import pytest

from quotagate.engine.model.decisions import Reason, ReservationState
from tests.engine.strict import StrictPlay, borrowed


def noticed(play):
    return sorted(name for name in play.pods if play.engine.notice(name))


def states(play):
    return [row.state for row in play.engine.reservations()]


def test_pods_that_one_victim_would_serve_give_notice_to_no_other():
    play = borrowed(3, owner_min=8)
    play.add_many("a", 8, "a")
    assert len(noticed(play.settle())) == 1
    assert states(play) == [ReservationState.PLANNED] * 8
    assert play.why("a7").reason is Reason.RECLAIM_PLANNED
    assert play.why("a7").victims == play.why("a0").victims
    assert states(play.wait(30)) == [ReservationState.DRAINING] * 8
    assert (len(play.wait(30).running("a")), len(play.evicted), states(play)) == (8, 1, [])


def test_those_that_joined_keep_the_victims_notice_when_the_first_is_deleted():
    play = borrowed(1, owner_min=8)
    play.add_many("a", 2, "a")
    play.wait(20).delete("a0")
    assert play.wait(10).evicted == ["b0"]


def test_nobody_starts_on_held_room_because_another_plan_would_free_more():
    play = StrictPlay(8, 8, reclaim_delay=30)
    for name, least in (("a", 8), ("b", 0), ("c", 8)):
        play.quota(name, least, 16)
    play.add("whole", "b", 8, on="n0")
    play.add("half", "b", 4, on="n1", priority=-1)
    play.add("a", "a", 8)
    play.settle().add("c", "c", 1)
    play.settle().add("loan", "b", 4)
    assert play.settle().gated() == ["a", "c", "loan"]
    play.delete("c")
    assert play.wait(60).running("a") == ["a"]


def test_a_victim_that_ends_by_itself_leaves_its_room_held():
    play = borrowed(1, owner_min=8)
    play.add("a", "a", 8)
    play.wait(10).terminate("b0")
    play.add("late", "b", 8)
    assert (play.wait(30).running(), play.evicted) == (["a"], [])


def test_a_preemptor_starts_at_once_when_its_victim_is_deleted():
    play = borrowed(1, owner_min=8, reclaim_delay=3600)
    play.add("a", "a", 8)
    play.wait(1).delete("b0")
    assert play.settle().running() == ["a"]


def test_a_plan_survives_an_edit_to_the_tree():
    play = borrowed(2, owner_min=8)
    play.add("a", "a", 4)
    play.wait(10).quota("department", 8, is_parent=True)
    play.quota("a", 8, parent="department")
    assert len(play.wait(20).evicted) == 1
    assert play.wait(30).running("a") == ["a"]


@pytest.mark.parametrize("lower", [[8], [2, 2, 2, 2]])
@pytest.mark.parametrize("most", [8, 16])
@pytest.mark.parametrize("preemptible", [True, False])
def test_a_higher_priority_takes_over_its_own_quotas_plan(lower, most, preemptible):
    play = borrowed(1, owner_min=8)
    play.quota("a", 8, most)
    for number, size in enumerate(lower):
        play.add(f"low{number}", "a", size, preemptible=preemptible)
    play.wait(5).add("urgent", "a", 8, priority=1000)
    assert play.settle().why("urgent").reason is Reason.RECLAIM_PLANNED
    assert play.wait(60).running("") == ["urgent"]
    assert play.wait(600).evicted == ["b0"]


def test_one_that_has_joined_names_the_budget_that_it_waits_for():
    play = borrowed(1, owner_min=8, pod=lambda _: {"labels": {"app": "web"}})
    play.budget("web", app="web")
    play.add_many("a", 2, "a")
    assert play.settle().why("a1").budgets == play.why("a0").budgets != ()
