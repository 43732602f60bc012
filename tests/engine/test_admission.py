import pytest

from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import Stage
from quotagate.engine.model.selectors import Placement, Requirement
from tests.engine.stage import Play


def test_a_quota_borrows_what_others_leave_idle():
    play = Play(12)
    play.quota("a", 8)
    play.quota("b", 4)
    play.add_many("b", 13, "b")
    assert play.settle().gated() == ["b12"]
    assert play.why("b12").reason is Reason.OVER_SHARE


def test_max_binds_at_the_quota_and_at_each_ancestor():
    play = Play(100)
    play.quota("p", 0, 5, is_parent=True)
    play.quota("a", 0, 2, parent="p")
    play.quota("b", 0, 9, parent="p")
    play.add_many("a", 3, "a")
    play.settle().add_many("b", 9, "b")
    play.wait(60)
    assert play.used("p") == 5
    assert play.used("a") <= 2


def test_a_pod_at_max_is_told_the_numbers():
    play = Play(100)
    play.quota("a", 2, 4)
    play.add_many("a", 2, "a", 3)
    wait = play.settle().why("a1")
    assert wait.reason is Reason.AT_MAX
    assert wait.message == (
        "Waiting for 3 gpu: too little is left of quota a's max of 4. "
        "It starts when other pods of its quota end, or when an admin raises the max."
    )


def test_pods_go_by_priority_then_age():
    play = Play(1, displace=False)
    play.quota("a", 1)
    play.add("first", "a")
    play.settle().add("young", "a", created=5)
    play.add("old", "a", created=1)
    play.add("urgent", "a", priority=9)
    order = []
    for _ in range(3):
        play.delete(*play.running())
        order += play.settle().running()
    assert order == ["urgent", "old", "young"]


def test_non_preemptible_pods_must_fit_within_min():
    play = Play(10)
    play.quota("a", 2)
    play.add_many("a", 3, "a", preemptible=False)
    assert play.settle().gated() == ["a2"]
    assert play.why("a2").reason is Reason.NON_PREEMPTIBLE_OVER_MIN


def test_a_resource_that_max_does_not_name_is_not_limited():
    play = Play({"gpu": 4, "cpu": 64})
    play.quota("a", 1, 1)
    play.add("a", "a", {"gpu": 1, "cpu": 50})
    assert play.settle().running() == ["a"]


def test_a_decorated_charge_is_refunded_in_full_after_the_decorator_changed():
    play = Play(10)
    play.quota("a", 10)
    play.add("a", "a", 1, charge={"gpu": 3})
    assert play.settle().used("a") == 3
    play.change("a", charge={"gpu": 2})
    assert play.used("a") == 2
    play.delete("a")
    assert play.used("a") == 0


def test_a_late_event_does_not_undo_a_release():
    play = Play(10)
    play.quota("a", 1, 1)
    play.add_many("a", 2, "a")
    stale = play.pods["a0"]
    assert [a.pod.name for a in play.engine.decide(play.now) if a] == ["a0"]
    play.put(stale._replace(labels={"late": "yes"}))
    assert not any(play.engine.decide(play.now))
    assert play.used("a") == 1


def test_a_refused_release_is_refunded_and_tried_again_later():
    play = Play(10)
    play.quota("a", 1, 1)
    play.add("a", "a")
    list(play.engine.decide(play.now))
    play.engine.release_refused("a", "denied by policy", play.now)
    assert play.settle().used("a") == 0
    assert "denied by policy" in play.why("a").message
    assert play.wait(30).running() == ["a"]


def test_pods_outside_every_quota_are_seen_to_squeeze_the_mins():
    play = Play(10)
    play.quota("a", 8)
    play.add("x", None, 2, on="n0")
    assert play.engine.squeezed() == {}
    play.add("y", None, 1, on="n0")
    assert play.engine.squeezed() == {"gpu": (8, 7)}


def test_scaled_mins_are_explained():
    play = Play(8, 7)
    play.quota("a", 8)
    play.quota("b", 8)
    play.add_many("a", 8, "a")
    play.add_many("b", 8, "b")
    (waiting,) = play.settle().gated()
    assert "is scaled to 7, since the mins exceed the capacity" in play.why(waiting).message


def test_non_lending_quotas_whose_mins_exceed_the_capacity_do_not_lock_each_other_out():
    play = Play(8)
    play.quota("a", 8, lend=False)
    play.quota("b", 8, lend=False)
    play.add_many("a", 8, "a")
    assert len(play.settle().running()) == 4


def test_each_pool_divides_its_own_capacity():
    play = Play(10, 90)
    play.quota("x", 10, is_parent=True, tree="x", pool_capacity={"gpu": 10})
    play.quota("a", parent="x", tree="x")
    play.quota("b", parent="x", tree="x")
    play.add_many("a", 10, "a")
    play.add_many("b", 10, "b")
    assert (play.settle().used("a"), play.used("b")) == (5, 5)
    assert play.engine.capacity() == {"gpu": 90}


@pytest.mark.parametrize(("lend", "running"), [(True, 2), (False, 0)])
def test_leftovers_of_indivisible_pods_are_lent_unless_strict(lend, running):
    play = Play(8, 8, lend_leftovers=lend)
    for name in "abc":
        play.quota(name)
        play.add(name, name, 8)
    assert len(play.wait(3600).running()) == running
    assert play.evicted == []


def test_loans_go_in_turn():
    play = Play(8)
    for name in "abc":
        play.quota(name)
        play.add_many(name, 2, name, 8)
    order = []
    for _ in range(3):
        order += play.settle().running()
        play.delete(order[-1])
    assert order == ["a0", "b0", "c0"]


@pytest.mark.parametrize(
    "fields",
    [
        {"size": 9},
        {"size": 5},
        {"placement": Placement(node_selector=(Requirement("zone", "In", ("mars",)),))},
    ],
)
def test_a_pod_that_can_never_fit_says_so_and_blocks_nobody(fields):
    play = Play(4, 4)
    play.quota("a", 8)
    play.quota("b")
    play.add("never", "a", **fields)
    play.wait(3600).add_many("a", 4, "a")
    play.add_many("b", 4, "b")
    assert play.settle().gated() == ["never"]
    assert play.why("never").reason is Reason.NEVER_FITS


def test_a_terminating_pod_counts_until_it_is_stuck():
    play = Play(8, 8)
    play.quota("a", 8, 8)
    play.add("old", "a", 8, on="n0")
    play.node("n0", 8, usable=False)
    play.change("old", grace_ends=play.now + 30)
    play.add("new", "a", 8)
    assert play.wait(149).gated() == ["new"]
    assert play.wait(1).pods["new"].node == "n1"
    play.quota("b")
    play.add("b", "b")
    assert play.settle().gated() == ["b"]


def test_a_long_unschedulable_pod_frees_its_room_for_others_but_not_under_its_own_max():
    play = Play(4)
    play.quota("a", 4, 4)
    play.quota("b")
    play.schedules = False
    play.add("odd", "a", 4)
    play.settle().add("a1", "a")
    play.add("b", "b", 4)
    assert play.wait(299).gated() == ["a1", "b"]
    assert play.wait(1).gated() == ["a1"]
    assert play.used("a") == 4


def test_declared_capacity_releases_pods_for_an_autoscaler_from_zero():
    play = Play(capacity={"gpu": 4})
    play.quota("a", 4, 4)
    play.add_many("a", 5, "a", 4)
    assert play.wait(60).pods["a0"].stage is Stage.UNSCHEDULABLE
    assert len(play.gated()) == 4
    assert "declared capacity" in play.why("a0").message


def test_a_borrower_released_for_growth_is_kept_off_nodes_where_it_would_preempt():
    play = Play(4, capacity={"gpu": 8})
    play.quota("a", 4)
    play.quota("b")
    play.add("a", "a", 4, on="n0")
    play.add("b", "b", 4, priority=1000)
    assert play.settle().avoided["b"] == ("n0",)


def test_a_stalled_rollout_names_its_cure():
    play = Play(4)
    play.quota("a", 1, 1)
    play.add("old", "a", on="n0", owner="ReplicaSet/web-1", deployment="web")
    play.add("new", "a", owner="ReplicaSet/web-2", deployment="web")
    wait = play.settle().why("new")
    assert wait.reason is Reason.ROLLOUT_STALLED
    assert "maxUnavailable" in wait.message


def test_a_reader_counts_those_ahead_and_plans_no_reclaim():
    play = Play(4, 4)
    play.quota("a", 2, 2)
    play.quota("b", 6)
    play.quota("c")
    play.add_many("c", 6, "c", on="n0")
    play.add_many("a", 2, "a", 2)
    play.add("b", "b", 4)
    play.engine.try_admissions(play.now)
    assert [play.why(name) and play.why(name).reason for name in ("a0", "a1", "b")] == [
        None,
        Reason.AT_MAX,
        Reason.NO_ROOM,
    ]
    assert "victims have yet to be looked for" in play.why("b").message
    assert not any(row.victims for row in play.engine.reservations())
