import pytest

from quotagate.engine.model.decisions import Cause, Reason
from quotagate.engine.model.objects import DisruptionBudget, Stage
from quotagate.engine.model.selectors import Placement, Requirement, Taint
from tests.engine.stage import Play


def borrowed(*nodes, owner_min, **policy):
    """Quota b, with no min, has filled the nodes with pods of one GPU."""
    play = Play(*nodes, **policy)
    play.quota("a", owner_min)
    play.quota("b")
    for index, size in enumerate(nodes):
        play.add_many(f"b{index}-", size, "b", on=f"n{index}")
    return play


def test_the_owner_takes_back_exactly_its_min():
    play = borrowed(12, owner_min=8)
    play.quota("b", 4)
    play.add_many("a", 8, "a")
    assert len(play.settle().running("a")) == len(play.evicted) == 8


def test_each_eviction_names_the_pod_that_gets_the_room():
    play = borrowed(10, owner_min=5)
    assert play.wait(3600).evicted == []
    play.add("a", "a", 2)
    assert [e.for_pod.name for e in play.settle().evictions] == ["a", "a"]


def test_with_reclaim_off_the_owner_is_told_so():
    play = borrowed(4, owner_min=2, reclaim="off")
    play.add("a", "a")
    assert play.settle().why("a").reason is Reason.RECLAIM_OFF
    assert play.evicted == []


@pytest.mark.parametrize(("reach", "evictions"), [("share", 5), ("min", 2)])
def test_reclaim_goes_as_far_as_the_setting_says(reach, evictions):
    play = borrowed(8, owner_min=2, reclaim=reach)
    play.add_many("a", 8, "a")
    assert len(play.settle().evicted) == evictions


def test_eviction_waits_for_the_delay_and_is_dropped_if_room_turns_up():
    play = borrowed(4, owner_min=2, reclaim_delay=30)
    play.add_many("a", 2, "a")
    wait = play.wait(29).why("a0")
    assert (wait.reason, wait.due, play.evicted) == (Reason.RECLAIM_PLANNED, play.now + 1, [])
    play.delete("b0-0")
    assert len(play.settle().running("a")) == 1
    assert len(play.wait(1).evicted) == 1


def test_a_full_parent_is_reclaimed_in_although_the_cluster_has_room():
    play = Play(100)
    play.quota("p", 10, 10, is_parent=True)
    play.quota("a", 5, 10, parent="p")
    play.quota("b", 5, 10, parent="p")
    play.add_many("b", 10, "b", on="n0")
    play.add_many("a", 5, "a")
    assert len(play.settle().evicted) == 5


@pytest.mark.parametrize("delay", [0, 30])
def test_the_idle_min_of_a_non_lender_stays_free(delay):
    play = Play(10, reclaim_delay=delay)
    play.quota("n", 4, lend=False)
    play.quota("a", 3)
    play.quota("b", 3)
    play.add_many("b", 7, "b")
    play.settle().add_many("a", 3, "a")
    assert len(play.wait(delay).evicted) == 3
    assert len(play.running()) == 6


def test_victims_come_from_one_node():
    play = borrowed(2, 2, owner_min=2)
    play.add("a", "a", 2)
    assert play.settle().evicted in (["b0-0", "b0-1"], ["b1-0", "b1-1"])


@pytest.mark.parametrize(
    "fields", [{"taints": (Taint("dedicated"),)}, {"usable": False}, {"labels": {"pool": "other"}}]
)
def test_nobody_goes_from_a_node_that_the_owner_cannot_use(fields):
    play = borrowed(2, owner_min=2)
    play.node("n0", 2, **fields)
    play.add("a", "a", placement=Placement((Requirement("pool", "DoesNotExist"),)))
    assert play.wait(600).evicted == []


def test_a_slot_on_the_node_is_reclaimed_too():
    play = Play({"gpu": 8, "pods": 2})
    play.quota("a", 4)
    play.quota("b")
    play.add_many("b", 2, "b", on="n0")
    play.add("a", "a")
    assert len(play.settle().evicted) == 1


def test_a_fragmented_node_is_cleared_and_kept_for_the_owner():
    play = Play(2, 2)
    play.lingers = True
    play.quota("a", 2)
    play.quota("b")
    play.add("b0", "b", on="n0")
    play.add("b1", "b", on="n1")
    play.add("a", "a", 2)
    (victim,) = play.settle().evicted
    cleared = play.pods[victim].node
    play.add("again", "b")
    assert play.settle().avoided["again"] == (cleared,)
    play.delete(victim)
    assert play.settle().pods["a"].node == cleared


def test_a_released_pod_that_finds_no_node_reclaims_one():
    play = Play(2, 2)
    play.quota("a", 2)
    play.quota("b")
    play.add("b0", "b", on="n0")
    play.add("b1", "b", on="n1")
    play.add("a", "a", 2, stage=Stage.UNSCHEDULABLE)
    assert (play.settle().running("a"), len(play.evicted)) == (["a"], 1)


def test_a_cordoned_node_is_not_free_room():
    play = borrowed(8, owner_min=8)
    play.node("n1", 8, usable=False)
    play.add_many("a", 8, "a")
    assert len(play.settle().running("a")) == 8


def test_a_reclaim_that_does_not_place_the_pod_is_not_repeated():
    play = borrowed(2, owner_min=2)
    play.schedules = False
    spread = Placement(unmodelled=("pod affinity",))
    play.add("a", "a", placement=spread)
    assert "pod affinity" in play.wait(60).why("a").message
    play.add("back", "b", on="n0")
    play.add("a2", "a", placement=spread)
    assert len(play.wait(1800).evicted) == 1


@pytest.mark.parametrize(("hours", "evicted"), [(1, ["large"]), (3, [f"b0-{n}" for n in range(4)])])
def test_the_victims_that_lose_least_work_are_chosen(hours, evicted):
    play = borrowed(4, owner_min=4).wait(2 * 3600)
    play.node("n1", 4)
    play.add("large", "b", 4, on="n1", since=play.now - hours * 3600)
    play.add("a", "a", 4)
    assert play.settle().evicted == evicted


def test_victims_go_unplaced_first_then_by_priority_then_youngest():
    play = Play(4, check_nodes=False)
    play.schedules = False
    play.quota("a", 4)
    play.quota("b")
    play.add("old", "b", on="n0", since=10)
    play.add("young", "b", on="n0", since=20)
    play.add("urgent", "b", on="n0", since=30, priority=5)
    play.add("unplaced", "b", stage=Stage.UNSCHEDULABLE, priority=9)
    for index in range(4):
        play.add(f"a{index}", "a")
        play.settle()
    assert [e.pod.name for e in play.evictions] == ["unplaced", "young", "old", "urgent"]


def test_the_pod_that_holds_the_gpu_goes_not_the_cheaper_cpu_pods():
    play = Play({"gpu": 1, "cpu": 8})
    play.quota("a", {"gpu": 1, "cpu": 1})
    play.quota("b", {"gpu": 0, "cpu": 0})
    play.add_many("cpu", 3, "b", {"cpu": 1}, on="n0", priority=-5)
    play.add("gpu", "b", {"gpu": 1, "cpu": 1}, on="n0")
    play.add("a", "a", {"gpu": 1, "cpu": 1})
    assert play.settle().evicted == ["gpu"]


@pytest.mark.parametrize(("cpu_min", "evicted"), [(0, ["b"]), (2, [])])
def test_an_owner_borrows_other_resources_only_if_its_victim_cannot_strike_back(cpu_min, evicted):
    whole = {"gpu": 1, "cpu": 2}
    play = Play(whole)
    play.quota("a", {"gpu": 1, "cpu": 0})
    play.quota("b", {"gpu": 0, "cpu": cpu_min})
    play.add("b", "b", whole, on="n0")
    play.add("a", "a", whole)
    assert play.settle().evicted == evicted
    if evicted:
        play.add("again", "b", whole)
        assert play.wait(3600).running() == ["a"]
    else:
        assert play.why("a").reason is Reason.STANDOFF


def test_reclaim_stays_near_and_spares_a_subtree_within_its_share():
    play = Play(8)
    for parent in "pq":
        play.quota(parent, 4, is_parent=True)
        play.quota(f"{parent}1", 2, parent=parent)
        play.quota(f"{parent}2", 2, parent=parent)
    play.add_many("near", 4, "p2", on="n0", priority=9)
    play.add_many("far", 4, "q2", on="n0")
    play.add("q1", "q1", 3)
    play.add("owner", "p1", 2)
    assert [name[:4] for name in play.settle().evicted] == ["near", "near"]


@pytest.mark.parametrize("fields", [{"preemptible": False}, {"exempt": True}, {"critical": True}])
def test_protected_pods_are_never_victims(fields):
    play = Play(1)
    play.quota("a", 1)
    play.quota("b")
    play.add("b", "b", on="n0", **fields)
    play.add("a", "a")
    assert play.wait(3600).evicted == []
    assert play.why("a").reason is Reason.NO_ROOM


def test_a_budget_is_respected_across_several_owners():
    play = borrowed(4, owner_min=4)
    play.lingers = True
    play.engine.set_disruption_budget(DisruptionBudget("ns", "web", (), allowed=1))
    play.add_many("a", 2, "a")
    assert len(play.settle().evicted) == 1
    assert play.why("a1").reason is Reason.RECLAIM_DEADLINE
    assert "ns/web" in play.why("a1").message


def test_a_refused_eviction_leads_to_another_victim():
    play = borrowed(2, owner_min=1)
    play.add("a", "a")
    (eviction,) = filter(None, play.engine.decide(play.now))
    (refused,) = eviction.leavers
    play.engine.eviction_refused(refused.pod.uid, "429", play.now)
    assert play.wait(1).running() == ["a", refused.pod.name]


def test_the_minimum_run_time_sets_the_hour_and_the_owner_is_told():
    play = borrowed(1, owner_min=1, min_run_time=600, reclaim_delay=30)
    play.wait(120).add("a", "a")
    wait = play.settle().why("a")
    assert (wait.reason, wait.due) == (Reason.MIN_RUN_TIME, play.now + 480)
    assert play.wait(479).evicted == []
    assert play.wait(1).running() == ["a"]


def test_evictions_keep_to_the_limit_a_minute():
    play = borrowed(10, owner_min=10, evictions_per_minute=4)
    play.add_many("a", 10, "a")
    assert len(play.settle().evicted) == 4
    assert play.why("a9").reason is Reason.EVICTION_LIMIT
    assert len(play.wait(60).evicted) == 8


def test_an_owner_does_not_wait_for_a_new_node_where_a_borrower_holds_its_room():
    play = borrowed(4, owner_min=4, capacity={"gpu": 8})
    play.add("a", "a", 4)
    assert play.settle().running() == ["a"]


def test_nobody_is_evicted_for_a_share_while_growth_can_serve():
    play = borrowed(4, owner_min=0, capacity={"gpu": 8})
    play.add("a", "a", 4)
    assert (play.wait(600).evicted, play.gated()) == ([], [])


def test_guaranteed_usage_is_never_taken_back():
    play = borrowed(4, owner_min=2, guarantee_usage=True)
    play.add("a", "a")
    assert play.wait(600).evicted == []


@pytest.mark.parametrize(
    ("fields", "evicted"),
    [
        ({"priority": 5}, ["low"]),
        ({"priority": 0}, []),
        ({"priority": 5, "may_displace": False}, []),
    ],
)
def test_a_pod_displaces_strictly_lower_priorities_in_its_quota(fields, evicted):
    play = Play(10)
    play.quota("a", 2, 2)
    play.add("low", "a", on="n0")
    play.add("high", "a", on="n0", priority=7)
    play.add("new", "a", **fields)
    assert play.settle().evicted == evicted
    assert all(eviction.cause is Cause.DISPLACED for eviction in play.evictions)


def test_a_borrower_goes_before_a_pod_of_the_owners_own():
    play = Play(2)
    play.quota("a", 2)
    play.quota("b")
    play.add("low", "a", on="n0")
    play.add("b", "b", on="n0", priority=100)
    play.add("new", "a", priority=5)
    assert play.settle().evicted == ["b"]


def test_displacing_and_reclaiming_combine_where_neither_is_enough():
    play = Play(4)
    play.quota("a", 4, 4)
    play.quota("b")
    play.add("low", "a", 2, on="n0")
    play.add("b", "b", 2, on="n0")
    play.add("new", "a", 4, priority=5)
    assert play.settle().running() == ["new"]


def test_a_borrower_is_not_released_where_the_scheduler_would_have_to_preempt():
    play = Play(2, 2)
    play.quota("a", 2)
    play.quota("b")
    play.add("a0", "a", on="n0")
    play.add("a1", "a", on="n1")
    play.add("b", "b", 2, priority=1000)
    assert play.settle().why("b").reason is Reason.NO_NODE


def test_lowering_max_leaves_running_pods_alone():
    play = borrowed(4, owner_min=0)
    play.quota("b", 0, 1)
    assert (play.wait(3600).evicted, play.used("b")) == ([], 4)


def test_revoking_finds_gpu_overuse_behind_cpu_pods():
    play = Play({"gpu": 2, "cpu": 8}, revoke_after=120)
    play.quota("b", {"gpu": 0, "cpu": 0})
    play.add("cpu", "b", {"cpu": 1}, on="n0", priority=-9)
    play.add("old", "b", 1, on="n0", since=1)
    play.add("young", "b", 1, on="n0")
    play.wait(10).quota("b", {"gpu": 0, "cpu": 0}, {"gpu": 1, "cpu": 8})
    assert play.wait(119).evicted == []
    assert play.wait(2).evicted == ["young"]
    assert play.evictions[0].cause is Cause.OVER_RUNTIME


@pytest.mark.parametrize("delay", [0, 30])
def test_a_large_victim_for_a_later_pod_spares_the_small_ones_chosen_earlier(delay):
    play = Play(2, 4, reclaim_delay=delay)
    play.quota("a", 6)
    play.quota("b")
    play.add_many("small", 2, "b", on="n0")
    play.add("large", "b", 4, on="n1", priority=1)
    play.add_many("a", 4, "a")
    assert play.wait(delay).evicted == ["large"]
    assert len(play.running("a")) == 4


def test_a_plan_that_needs_anothers_victim_gone_is_made_once_that_has_been_evicted():
    play = Play({"cpu": 10, "gpu": 1}, reclaim_delay=30)
    play.quota("a", {"cpu": 4, "gpu": 1})
    play.quota("b", {"cpu": 0, "gpu": 0})
    play.add("small", "b", {"cpu": 2, "gpu": 1}, on="n0", grace=0)
    play.add("large", "b", {"cpu": 8}, on="n0", priority=1, grace=0)
    play.add("first", "a", {"cpu": 2})
    play.wait(5).add("second", "a", {"cpu": 2, "gpu": 1})
    assert play.wait(25).running() == ["first", "large"]
    assert play.wait(30).running() == ["first", "second"]


def test_what_a_team_keeps_idle_counts_toward_its_departments_min():
    play = Play(8, 8)
    play.quota("dept", 8, is_parent=True)
    play.quota("keeper", 4, parent="dept", lend=False)
    play.quota("borrower", 4, parent="dept")
    play.quota("owner", 8)
    play.add_many("borrower", 8, "borrower")
    play.settle().add_many("owner", 8, "owner")
    play.wait(60)
    assert (play.used("owner"), play.used("borrower")) == (8, 4)


def test_what_a_victim_leaves_idle_in_a_quota_that_keeps_it_does_not_count_twice():
    play = Play(5, 4)
    play.quota("dept", 4, is_parent=True)
    play.quota("keeper", 2, parent="dept", lend=False, weight={"gpu": 1})
    play.quota("other", parent="dept")
    play.quota("a", 5)
    play.add("needed-for-the-min", "keeper", 3, on="n0")
    play.add("borrower", "other", 2, on="n0", priority=9)
    play.add("beside", "other", on="n1")
    play.add("owner", "a", 5)
    assert not play.wait(600).evicted
