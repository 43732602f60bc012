"""A reclaim that would lose hours of work looks further, and waits longer."""

import pytest

from quotagate.engine.model.decisions import Reason
from tests.engine.old_borrower import beside_an_old_borrower
from tests.engine.strict import HOUR, MINUTE, SteeredPlay, StrictPlay


@pytest.mark.parametrize(("hours", "delay"), [(0.5, 30), (3, 3 * HOUR), (500, 8 * HOUR)])
def test_beyond_its_min_it_waits_an_hour_for_each_hour_of_work(hours, delay):
    play = beside_an_old_borrower(hours)
    wait = play.why("a")
    assert (wait.reason, wait.due) == (Reason.RECLAIM_PLANNED, play.now + delay)
    assert ("hours of their work" in wait.message) == (hours > 1)
    assert play.engine.notice(wait.victims[0].uid).at == wait.due
    assert play.wait(delay - 1).evicted == []
    assert play.wait(1).running("a") == ["a"]


def test_within_its_min_it_waits_one_delay():
    assert beside_an_old_borrower(500, owner_min=8).wait(30).running("a") == ["a"]


def test_with_no_reclaim_delay_nobody_waits():
    assert beside_an_old_borrower(500, reclaim_delay=0).running("a") == ["a"]


def test_room_that_comes_free_meanwhile_spares_the_victim():
    play = beside_an_old_borrower(500)
    (other,) = {"b0", "b1"} - {pod.name for pod in play.why("a").victims}
    play.wait(20 * MINUTE).delete(other)
    assert (play.wait(HOUR).running("a"), play.evicted) == (["a"], [])


def test_the_time_that_was_announced_stands_as_a_large_victim_works_on():
    play = StrictPlay(100, reclaim_delay=30)
    play.quota("a")
    play.quota("b")
    play.add("b", "b", 100, grace=0)
    play.wait(MINUTE).add("a", "a", 1)
    due = play.settle().why("a").due
    assert due == play.now + HOUR
    assert play.wait(HOUR).running() == ["a"]


@pytest.mark.parametrize(
    ("hours", "priority", "victim"), [(0.5, 0, "b"), (50, 0, "c"), (50, 9, "b")]
)
def test_an_owner_spares_days_of_work_where_another_borrower_has_just_started(
    hours, priority, victim
):
    play = StrictPlay(8, 8, 8)
    play.quota("a", 8)
    play.quota("b")
    play.quota("c")
    play.add("old0", "b", 8, on="n0")
    play.add("old1", "b", 8, on="n1")
    play.wait(hours * HOUR).add("young", "c", 8, priority=priority)
    play.settle().add("a", "a", 8)
    # Only b is above its share.
    assert play.engine.runtime("c") == {"gpu": 8}
    assert play.settle().evictions[0].quota == victim


@pytest.mark.parametrize(("deadline", "delay"), [(None, 20 * MINUTE), (5 * MINUTE, 5 * MINUTE)])
def test_an_owner_waits_longer_only_for_work_within_the_victims_own_min(deadline, delay):
    play = StrictPlay(10, reclaim_delay=30, reclaim_deadline=deadline)
    play.quota("a", 2)
    play.quota("b", 8)
    play.gang("g", 5, "b", 2, grace=0)
    # 10 hours of five times the owner's size, four fifths of it within min.
    play.wait(10 * HOUR).add("a", "a", 2)
    assert play.wait(delay - 1).evicted == []
    assert play.wait(1).running() == ["a"]


def evicted_over_and_over():
    """A gang that needs the whole cluster, and an owner's brief job every three hours."""
    play = SteeredPlay(8, 8)
    play.quota("big", 0), play.quota("small", 8)
    play.returning.add("big")
    play.gang("g", 2, "big", 8, owner="Job/g")
    for turn in range(2):
        play.wait(3 * HOUR).add(f"s{turn}", "small")
        assert play.wait(5 * MINUTE).running("s")
        play.delete(f"s{turn}")
    return play.settle()


def test_a_gang_that_is_evicted_twice_waits_for_as_long_as_it_had_run():
    play = evicted_over_and_over()
    assert play.why(play.gated("g")[0]).reason is Reason.BACKING_OFF
    assert play.wait(2 * HOUR).running("g") == []
    assert len(play.wait(HOUR).running("g")) == 2


def test_it_starts_at_once_if_its_min_comes_to_cover_it():
    play = evicted_over_and_over()
    play.quota("small", 0), play.quota("big", 16)
    assert len(play.settle().running("g")) == 2
