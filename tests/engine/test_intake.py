import pytest

from quotagate.engine.model.decisions import Cause
from quotagate.engine.model.objects import Pod, Stage
from tests.engine.stage import Play


def small_quota():
    play = Play(10)
    play.quota("a", 2, 2)
    return play.settle()


def reserve(play, ticket, size=1, quota="a"):
    pod = Pod(ticket, "ns", "", {"gpu": size}, {"gpu": size}, quota=quota)
    return bool(play.engine.reserve(pod, play.now))


def lands(play, name, *tickets, size=1):
    play.add(name, "a", size, stage=Stage.RELEASED, fast=True, tickets=tickets)


def test_reservations_count_against_max_until_they_expire():
    play = small_quota()
    assert [reserve(play, ticket) for ticket in "xyz"] == [True, True, False]
    assert play.wait(39).used("a") == 2
    assert (play.wait(1).used("a"), play.engine.assumed_pods) == (0, 0)


def test_a_pod_takes_over_every_reservation_made_for_it():
    play = small_quota()
    reserve(play, "first")
    reserve(play, "again")
    lands(play, "a", "first", "again")
    assert (play.wait(60).used("a"), play.evicted) == (1, [])


def test_no_pod_is_reserved_ahead_of_one_that_waits():
    play = small_quota()
    play.add_many("a", 3, "a")
    play.settle().delete("a0")
    assert not reserve(play, "x")
    assert play.settle().running() == ["a1", "a2"]


def test_freed_room_is_offered_to_other_quotas_before_the_fast_path():
    play = Play(2, reclaim="off")
    play.quota("a", 1)
    play.quota("b", 1)
    play.add("x", None, 2, on="n0")
    play.add("b", "b", 2)
    play.settle().delete("x")
    assert not reserve(play, "t")


def test_a_pod_that_outlived_its_reservation_goes_only_if_it_breaks_max():
    play = small_quota()
    reserve(play, "x")
    reserve(play, "y")
    play.wait(40).add("patient", "a")
    lands(play.settle(), "fits", "x")
    lands(play.settle(), "over", "y")
    assert [(e.pod.name, e.cause) for e in play.settle().evictions] == [("over", Cause.OVER_MAX)]


def test_a_pod_that_grew_above_max_after_the_webhook_goes():
    play = small_quota()
    reserve(play, "x")
    lands(play, "grown", "x", size=3)
    assert play.settle().evicted == ["grown"]


@pytest.mark.parametrize(("most", "after", "goes"), [(1, 5, True), (2, 5, False), (1, 61, False)])
def test_the_last_leaders_release_that_lands_above_max_goes_and_an_admins_stays(most, after, goes):
    play = Play(1)
    play.quota("a", 1, most)
    play.add("first", "a")
    play.add("late", "a")
    assert play.wait(after).gated() == ["late"]
    play.change("late", stage=Stage.RELEASED)
    assert play.settle().evicted == ["late"] * goes


def test_pods_found_above_max_at_start_stay():
    play = Play(10)
    play.quota("a", 2, 2)
    lands(play, "old", "x", size=3)
    assert play.wait(600).evicted == []


def grown(play, name, size):
    return play.pods[name]._replace(requests={"gpu": size}, charge={"gpu": size})


def test_a_resize_past_max_is_refused_with_the_numbers():
    play = small_quota()
    play.add("a", "a", on="n0")
    assert play.engine.resize(grown(play, "a", 8), play.now) == ("max", "a", "gpu", 2, 1, 7, 0)


def test_an_allowed_resize_is_booked_until_it_shows_or_expires():
    play = small_quota()
    play.add("a", "a", on="n0")
    assert play.engine.resize(grown(play, "a", 2), play.now, dry_run=True) is None
    assert play.used("a") == 1
    assert play.engine.resize(grown(play, "a", 2), play.now) is None
    play.add("next", "a")
    assert play.wait(39).gated() == ["next"]
    assert play.wait(1).gated() == []


def test_standing_down_forgets_releases_that_were_never_made():
    play = small_quota()
    play.add("a", "a")
    list(play.engine.decide(play.now))
    play.engine.stand_down()
    assert play.used("a") == 0
    assert play.settle().running() == ["a"]


def test_a_pod_that_names_its_node_is_weighed_against_the_quota_alone():
    play = Play(2)
    play.quota("a", 2, 2)
    pod = Pod("x", "ns", "", {"gpu": 2}, {"gpu": 2}, node="n0", quota="a")
    assert play.settle().engine.reserve(pod, play.now)
    assert not play.engine.reserve(pod._replace(uid="y"), play.now)
