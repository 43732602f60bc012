"""An owner gets its guarantee, whatever the other tenants and the size of the cluster."""

import pytest

from quotagate.engine.model.decisions import Cause, Reason
from quotagate.engine.model.objects import GangSpec, Stage
from quotagate.engine.model.selectors import Placement, Requirement, Taint
from tests.engine.strict import DAY, HOUR, MINUTE, WEEK, StrictPlay, borrowed, selecting

SIZES = [8, 1, {"cpu": 4000}, {"nvidia.com/gpu": 8, "cpu": 64000, "memory": 2**40}]
SHIELDED = {"labels": {"app": "shielded"}}


def intruder(play, minimum=1, size=1, **fields):
    """A gang of another namespace that names ns/g, which does not name it back."""
    spec = GangSpec(minimum, timeout=3, group=("evil/e", "ns/g"))
    play.add("e", "evil", size, gang="e", gang_spec=spec, **fields)
    pod = play.pods["e"]
    play.delete("e")
    play.put(pod._replace(namespace="evil"))


@pytest.mark.parametrize("preemptible", [True, False])
def test_a_gang_that_times_out_takes_no_gang_with_it_that_does_not_name_it(preemptible):
    play = StrictPlay(8)
    play.quota("a", 4)
    play.quota("evil", 1)
    play.gang("g", 4, "a", preemptible=preemptible)
    play.settle().unplaceable.add("e")
    intruder(play)
    assert (play.wait(HOUR).evicted, len(play.running("g"))) == (["e"], 4)


def test_an_incomplete_gang_keeps_no_gang_waiting_that_does_not_name_it():
    play = StrictPlay(8)
    play.quota("a", 4)
    play.quota("evil", 1)
    intruder(play, minimum=5)
    play.gang("g", 4, "a")
    assert len(play.settle().running("g")) == 4
    assert play.why("e").reason is Reason.GANG_INCOMPLETE


@pytest.mark.parametrize("preemptible", [True, False])
def test_a_borrower_cannot_hide_behind_a_gang_that_does_not_name_it(preemptible):
    play = StrictPlay(8)
    play.quota("a", 4)
    play.quota("owner", 4)
    play.quota("evil")
    play.gang("g", 4, "a", preemptible=preemptible)
    intruder(play, size=4)
    play.settle().add("owner", "owner", 4)
    assert (play.wait(30).evicted, play.running("owner")) == (["e"], ["owner"])


def test_the_one_unshielded_node_of_501_is_cleared_at_the_time_first_announced():
    play = borrowed(501, pod=lambda index: SHIELDED if index < 500 else {})
    play.budget("none", app="shielded")
    play.add("a", "a", 8)
    announced = play.settle().why("a").due
    assert play.wait(MINUTE).evicted_at == {"b500": announced}
    assert (play.running("a"), play.refused) == (["a"], [])


def test_a_gang_finds_the_only_two_clearable_nodes_of_2000():
    play = borrowed(2000, owner_min=16, pod=lambda index: {} if index in (99, 1899) else SHIELDED)
    play.budget("none", app="shielded")
    play.gang("a", 2, "a", 8)
    announced = play.settle().why("a-0").due
    assert play.wait(MINUTE).evicted_at == {"b99": announced, "b1899": announced}
    assert play.running("a") == ["a-0", "a-1"]


@pytest.mark.parametrize(("displacements", "limit"), [(0, 600), (300, 600), (30, 10)])
def test_a_tenant_that_displaces_its_own_slow_pods_delays_no_owner(displacements, limit):
    play = borrowed(2, 400, evictions_per_minute=limit)
    play.quota("c", 0, displacements)
    for index in range(displacements // 10):
        play.node(f"small{index}", 10)
        play.add_many(f"low{index}-", 10, "c", on=f"small{index}", grace=DAY)
    play.add_many("high", displacements, "c", priority=1)
    assert len(play.wait(31).evicted) == min(displacements, limit)
    play.add("a", "a", 400)
    assert play.wait(MINUTE).running("a") == ["a"]


def test_each_of_1000_owners_has_a_plan_or_names_the_eviction_rate():
    play = StrictPlay(*[8] * 125, reclaim_delay=30)
    play.quota("a", 1000)
    play.quota("b")
    for index in range(125):
        play.add_many(f"b{index}-", 8, "b", on=f"n{index}")
    play.add_many("a", 1000, "a")

    def reasons():
        return {play.why(name).reason for name in play.gated()}

    play.settle()
    assert reasons() == {Reason.RECLAIM_PLANNED}
    assert len(play.wait(30).evicted) == 600
    assert reasons() == {Reason.RECLAIMING, Reason.EVICTION_LIMIT}
    assert len(play.wait(90).running("a")) == len(play.evicted) == 1000


@pytest.mark.parametrize("size", SIZES)
def test_an_owner_does_not_wait_a_week_for_a_terminating_pod(size):
    play = borrowed(4, size)
    play.terminate("b3", WEEK)
    play.add("a", "a", size)
    assert play.wait(MINUTE).running("a") == ["a"]
    assert len(play.evicted) == 1


def test_nor_when_its_victim_is_deleted_with_a_week_of_grace_during_the_delay():
    play = borrowed(4)
    play.add("a", "a", 8)
    play.terminate(play.wait(10).why("a").victims[0].name, WEEK)
    assert play.wait(2 * MINUTE).running("a") == ["a"]


def test_an_owner_waits_for_a_terminating_pod_that_is_as_quick_as_an_eviction():
    play = borrowed(4)
    play.terminate("b0", 50)
    play.add("a", "a", 8)
    assert (play.wait(50).running("a"), play.evicted) == (["a"], [])


@pytest.mark.parametrize("nodes", [[6], [1] * 6])
@pytest.mark.parametrize(("quick", "slow"), [(5, HOUR), (10 * MINUTE, WEEK)])
def test_a_quick_victim_goes_before_a_younger_slow_one(nodes, quick, slow):
    play = StrictPlay(*nodes)
    play.quota("a", 1)
    play.quota("b")
    for index in range(6):
        play.wait(100).add(f"b{index}", "b", grace=slow if index == 5 else quick)
    play.wait(1).add("a", "a")
    assert (play.wait(quick).evicted, play.running("a")) == (["b4"], ["a"])


def test_a_gang_that_holds_600_nodes_keeps_nobody_off_an_idle_one():
    play = borrowed(600, owner_min=4800, pod=lambda _: {"grace": HOUR})
    play.node("idle", 4)
    play.quota("c", 4)
    play.gang("a", 600, "a", 8)
    assert len(play.wait(30).evicted) == 600
    play.add("c", "c", 4)
    assert play.settle().pods["c"].node == "idle"
    assert len(play.wait(HOUR).running("a")) == 600


@pytest.mark.parametrize("bursts", [3, 10])
def test_a_quota_that_lost_to_bursts_gets_its_share_again_at_once(bursts):
    play = StrictPlay(2)
    play.quota("service", 2)
    play.quota("a")
    play.quota("b")
    play.returning = {"a", "b"}
    play.add_many("b", 2, "b", grace=0)
    play.settle().add("a", "a", grace=0)
    for _ in range(bursts):
        assert len(play.settle().running("a")) == 1
        play.wait(5 * MINUTE).add("burst", "service", 2)
        assert play.wait(5 * MINUTE).running() == ["burst"]
        # B's pods are first to the room, so A has to take its share back each time.
        (waiting,) = play.gated("a")
        play.change(waiting, other_gates=("example.com/slow",))
        play.delete("burst")
        assert len(play.settle().running("b")) == 2
        play.change(waiting, other_gates=())
    assert len(play.settle().running("a")) == 1


@pytest.mark.parametrize("nodes", [1, 8])
@pytest.mark.parametrize("lift", ["deleted", "raised", "pod relabelled"])
@pytest.mark.parametrize("deadline", [None, DAY])
def test_a_reclaim_is_planned_on_the_event_that_lifts_a_budget(nodes, lift, deadline):
    play = borrowed(nodes, pod=lambda _: SHIELDED, reclaim_deadline=deadline)
    play.budget("none", app="shielded")
    play.add("a", "a", 8)
    assert "ns/none" in play.wait(3 * HOUR).why("a").message
    if lift == "deleted":
        play.remove_budget("none")
    elif lift == "raised":
        play.budget("none", 1, app="shielded")
    else:
        play.change("b0", labels={})
    assert play.settle().why("a").reason in (Reason.RECLAIM_PLANNED, Reason.RECLAIMING)
    assert play.wait(MINUTE).running("a") == ["a"]


def test_an_owner_still_names_the_budget_while_its_next_search_waits_its_turn():
    play = borrowed(300, pod=lambda _: SHIELDED, hold_after=10, reclaim_deadline=None)
    play.budget("none", app="shielded")
    play.add("a", "a", 8)
    for _ in range(12):
        assert "ns/none" in play.wait(5).why("a").message


def test_a_pod_that_the_scheduler_refuses_costs_no_other_pod_its_guarantee():
    play = borrowed(4, owner_min=16)
    play.returning, play.unplaceable = {"b"}, {"refused"}
    play.add("refused", "a", 8, placement=selecting(host="n0"))
    assert play.wait(20 * MINUTE).evicted == ["b0"]
    play.add("second", "a", 8, placement=selecting(host="n2"))
    assert play.wait(MINUTE).running("second") == ["second"]
    assert play.wait(DAY).evicted == ["b0", "b2"]


@pytest.mark.parametrize("depth", [1, 3])
@pytest.mark.parametrize("lends", [False, True])
def test_a_department_within_its_min_keeps_the_pods_of_a_leaf_with_none(depth, lends):
    play = StrictPlay(8, 8)
    play.quota("p0", 8, is_parent=True, lend=lends)
    for level in range(1, depth + 1):
        play.quota(f"p{level}", parent=f"p{level - 1}", is_parent=level < depth)
    play.quota("other", 8)
    play.add("left", f"p{depth}", on="n0")
    play.add("right", f"p{depth}", on="n1")
    play.add("whole", "other", 8)
    assert (play.wait(DAY).evicted, play.gated()) == ([], ["whole"])


@pytest.mark.parametrize("scale", [1, 4])
@pytest.mark.parametrize(("delay", "grace"), [(0, 0), (30, 30), (30, HOUR)])
@pytest.mark.parametrize("order", ["dub", "dbu", "bdu", "bud", "udb", "ubd"])
def test_evictions_by_share_min_and_priority_do_not_go_round(order, delay, grace, scale):
    play = StrictPlay(2 * scale, reclaim_delay=delay)
    play.node("cordoned", 2 * scale, taints=(Taint("cordon", "", "NoSchedule"),))
    play.quota("d", scale, weight={"gpu": 1})
    play.quota("b", weight={"gpu": 100})
    play.returning = {"d", "b"}
    pods = {"d": (2, "d", scale, 0), "u": (1, "d", 2 * scale, 9), "b": (2, "b", 2 * scale, 0)}
    for name in order:
        count, quota, size, priority = pods[name]
        play.add_many(name, count, quota, size, priority=priority, grace=grace)
        play.wait(1)
    evictions = len(play.wait(DAY).evictions)
    assert len(play.wait(WEEK).evictions) == evictions <= 8
    assert play.running()


@pytest.mark.parametrize("rival", [False, True])
def test_an_urgent_pod_larger_than_min_displaces_its_own_team(rival):
    play = StrictPlay(8, *[8] * rival)
    play.quota("a", 4)
    play.returning = {"a"}
    play.add_many("low", 8, "a", on="n0")
    if rival:
        play.quota("b", 4)
        play.add_many("b", 12, "b")
    play.settle().add("urgent", "a", 6, priority=100)
    assert play.wait(DAY).running("urgent") == ["urgent"]
    assert [(e.quota, e.cause) for e in play.evictions] == [("a", Cause.DISPLACED)] * 6


@pytest.mark.parametrize("anchor", [{}, {"gpu": 0}])
def test_a_non_preemptible_member_that_asks_for_nothing_shields_no_gang(anchor):
    play = StrictPlay(8)
    play.quota("a", 8)
    play.quota("b")
    play.gang("g", 2, "b", 4, minimum=3)
    play.add("anchor", "b", anchor, gang="g", gang_spec=GangSpec(3), preemptible=False)
    assert len(play.settle().running()) == 3
    play.add("a", "a", 8)
    assert (play.wait(30).running(), play.evicted) == (["a", "anchor"], ["g-0", "g-1"])


def test_a_gang_timeout_leaves_the_non_preemptible_members():
    play = StrictPlay(8)
    play.quota("a", 8)
    play.unplaceable = {"g-1"}
    play.gang("g", 2, "a", minimum=3)
    play.add("kept", "a", gang="g", gang_spec=GangSpec(3), preemptible=False)
    assert (play.wait(DAY).running(), play.evicted) == (["kept"], ["g-0", "g-1"])
    assert {(e.cause, e.whole) for e in play.evictions} == {(Cause.GANG_TIMEOUT, False)}


def test_a_pod_behind_another_gate_takes_no_room_and_evicts_nobody():
    play = borrowed(1, 2)
    play.quota("a", 2, 2)
    play.add("parked", "a", 2, other_gates=("example.com/data",), priority=9)
    assert (play.wait(DAY).evicted, play.used("a")) == ([], 0)
    assert play.why("parked").reason is Reason.OTHER_GATE
    play.add("ready", "a", 2, priority=9)
    assert play.wait(MINUTE).running() == ["ready"]
    play.change("parked", other_gates=())
    play.delete("ready")
    assert play.settle().running() == ["parked"]


def test_a_pod_behind_another_gate_takes_no_share_from_the_others():
    play = StrictPlay(4, lend_leftovers=False)
    play.quota("a")
    play.quota("b")
    play.add_many("parked", 4, "a", other_gates=("example.com/data",))
    play.add_many("b", 4, "b")
    assert len(play.settle().running("b")) == 4


@pytest.mark.parametrize("parked", [["g-0"], ["g-0", "g-1"]])
def test_a_gangs_clock_does_not_run_behind_another_gate(parked):
    play = StrictPlay(2)
    play.quota("a", 2)
    play.gang("g", 2, "a")
    for name in parked:
        play.change(name, other_gates=("example.com/data",))
    assert (play.wait(DAY).gated(), play.evicted, play.used("a")) == (["g-0", "g-1"], [], 0)
    for name in parked:
        play.change(name, other_gates=())
    assert (play.settle().running(), play.wait(DAY).evicted) == (["g-0", "g-1"], [])


@pytest.mark.parametrize("is_at_max", [True, False])
def test_distinct_selectors_add_no_work_to_another_teams_pod(is_at_max):
    def steps(distinct):
        play = StrictPlay(*[8] * 20)
        play.node("other", 8, taints=(Taint("other", "", "NoSchedule"),))
        play.quota("a", 8)
        play.quota("tenant", 0, 152 if is_at_max else 1000)
        for index in range(19):
            play.add(f"big{index}", "tenant", 8, on=f"n{index}")
        play.add("small", "tenant", 0 if is_at_max else 1, on="n19")
        for index in range(2400):
            selector = (Requirement(f"key{index * distinct}", "DoesNotExist"),)
            play.add(f"t{index}", "tenant", 8, placement=Placement(selector))
        play.wait(10)
        play.add("a", "a")
        arriving = list(play.engine.decide(play.now))
        assert [action.pod.name for action in filter(None, arriving)] == ["a"]
        play.change("a", stage=Stage.RUNNING, node="n19")
        play.delete("a")
        return len(arriving) + len(list(play.engine.decide(play.now)))

    assert steps(distinct=True) <= steps(distinct=False) + 2


def test_without_node_checks_a_pod_may_ask_for_what_no_node_reports():
    for check_nodes in (True, False):
        play = StrictPlay(10, check_nodes=check_nodes)
        play.quota("a", 4, 10)
        play.add("a", "a", {"gpu": 1, "example.com/gpumem": 3000})
        assert play.settle().gated() == ["a"] * check_nodes
        assert not check_nodes or "--no-check-nodes" in play.why("a").message


@pytest.mark.parametrize("comes_back", [False, True])
@pytest.mark.parametrize("delay", [0, 30])
def test_an_elastic_member_does_not_start_alone_in_the_room_that_its_gang_left(delay, comes_back):
    play = StrictPlay(4, reclaim_delay=delay)
    play.quota("a", 1)
    play.quota("b")
    play.returning = {"b"} if comes_back else set()
    play.gang("g", 7, "b", minimum=4, grace=1)
    play.settle().add("a", "a")
    assert (play.wait(HOUR).running(), len(play.evicted)) == (["a"], 4)
