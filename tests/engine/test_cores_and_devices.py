"""Pods that hold no device: they keep nobody from a guaranteed one, and wait for no node."""

import pytest

from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import CRITICAL_PRIORITY, GangSpec, Stage
from tests.engine.strict import DAY, HOUR, MINUTE, WEEK, StrictPlay, selecting

NODE = {"cpu": 96, "gpu": 8}
ALL_CORES = {"cpu": 96}
TRAINER = {"cpu": 2, "gpu": 8}


def cluster(hog_min=None, *, names_cpu=False, **policy):
    """Quota a is guaranteed the GPUs of n0. There are cores to spare on another node."""
    play = StrictPlay(**{"reclaim_delay": 30, **policy})
    play.node("n0", NODE, labels={"kind": "gpu"})
    play.node("spare", {"cpu": 900, "gpu": 8}, usable=False)
    most = {"gpu": 16, "cpu": 1000} if names_cpu else {"gpu": 16}
    play.quota("a", {"gpu": 8}, most)
    play.quota("hog", hog_min or {}, most)
    return play


@pytest.mark.parametrize("names_cpu", [False, True])
@pytest.mark.parametrize(
    "hog", [{}, {"priority": CRITICAL_PRIORITY}, {"daemon": True}, {"fragile": True}]
)
def test_cores_are_reclaimed_for_devices_within_a_min(names_cpu, hog):
    play = cluster(names_cpu=names_cpu)
    play.returning = {"hog"}
    play.add("hog", "hog", ALL_CORES, on="n0", since=play.now - WEEK, **hog)
    play.add("a", "a", TRAINER)
    assert play.wait(MINUTE).running() == ["a"]
    assert "no min of quota hog covers this pod" in play.evictions[0].message
    assert (play.wait(DAY).running(), play.evicted) == (["a"], ["hog"])


def test_no_label_budget_or_grace_period_keeps_cores_that_no_quota_limits():
    play = cluster()
    play.add("hog", "hog", ALL_CORES, on="n0", preemptible=False, grace=WEEK, labels={"a": "b"})
    play.budget("never", a="b")
    play.add("a", "a", TRAINER)
    assert play.wait(15 * MINUTE).running() == ["a"]


def test_a_whole_gang_of_such_pods_goes():
    play = cluster()
    play.gang("hog", 2, "hog", {"cpu": 48}, on="n0")
    play.add("a", "a", TRAINER)
    assert play.wait(MINUTE).running() == ["a"]
    assert [each.whole for each in play.evictions] == [True, True]


@pytest.mark.parametrize("names_cpu", [False, True])
def test_one_borrowed_device_does_not_shield_the_cores(names_cpu):
    play = cluster(names_cpu=names_cpu)
    play.add("hog", "hog", {"cpu": 96, "gpu": 1}, on="n0")
    play.add("a", "a", {"cpu": 2, "gpu": 4})
    assert play.wait(MINUTE).running() == ["a"]


@pytest.mark.parametrize(
    ("hog_min", "size"), [({"cpu": 96}, ALL_CORES), ({"gpu": 1}, {"cpu": 96, "gpu": 1})]
)
def test_a_pod_that_its_own_min_covers_stays(hog_min, size):
    play = cluster(hog_min, names_cpu=True)
    play.add("hog", "hog", size, on="n0")
    play.add("a", "a", {"cpu": 2, "gpu": 4})
    assert play.wait(HOUR).evicted == []
    assert play.why("a").reason is Reason.NO_NODE


def test_the_head_of_a_gang_whose_devices_are_within_its_min_stays_if_it_is_not_in_the_way():
    play = cluster({"gpu": 8})
    gang = {"gang": "ray", "gang_spec": GangSpec(1)}
    play.add("head", "hog", {"cpu": 94}, on="n0", leader=True, **gang)
    play.add("worker", "hog", {"gpu": 8}, on="spare", **gang)
    play.add_many("a", 2, "a", TRAINER)
    assert (play.wait(HOUR).evicted, play.running("a")) == ([], ["a0"])


@pytest.mark.parametrize(("quota", "size"), [("borrower", TRAINER), ("a", {"cpu": 2})])
def test_only_devices_within_a_min_have_this_right(quota, size):
    play = cluster()
    play.quota("borrower", {"gpu": 0}, {"gpu": 16})
    play.add("hog", "hog", ALL_CORES, on="n0")
    play.add("waiter", quota, size)
    assert play.wait(HOUR).evicted == []


def test_pods_outside_every_quota_keep_their_cores():
    play = cluster()
    play.add("outside", None, ALL_CORES, on="n0")
    play.add("a", "a", TRAINER)
    assert play.wait(HOUR).evicted == []


def test_released_pods_that_would_take_the_cores_again_go_too():
    play = cluster()
    play.add("hog", "hog", ALL_CORES, on="n0")
    play.add("next", "hog", ALL_CORES)
    assert play.settle().pods["next"].stage is Stage.UNSCHEDULABLE
    play.add("a", "a", TRAINER)
    assert (play.wait(2 * MINUTE).running(), play.evicted) == (["a"], ["hog", "next"])


# What no quota limits does not wait for a node


@pytest.mark.parametrize("pod", [{"placement": selecting(pool="to-come")}, {}])
def test_it_is_released_for_an_autoscaler_to_see(pod):
    play = cluster()
    play.add("full", "a", {"cpu": 96, "gpu": 1}, on="n0")
    play.add("etl", "hog", {"cpu": 4}, **pod)
    play.add("limited", "hog", {"cpu": 4, "gpu": 1}, **pod)
    assert play.settle().gated() == ["limited"]
    assert play.avoided["etl"] == ()


def test_it_waits_while_it_would_have_to_keep_off_held_room():
    play = cluster()
    play.add("hog", "hog", {"cpu": 96, "gpu": 8}, on="n0")
    play.add("a", "a", {"cpu": 96, "gpu": 8})
    play.settle().add("etl", "hog", {"cpu": 4})
    play.add("elsewhere", "hog", {"cpu": 4}, placement=selecting(pool="to-come"))
    assert play.wait(59).gated() == ["a", "etl"]
    assert (play.wait(1).gated(), play.running()) == ([], ["a"])
    assert play.avoided["etl"] == play.avoided["elsewhere"] == ()


def test_it_waits_while_the_scheduler_would_preempt_for_it():
    play = cluster()
    play.add("a", "a", TRAINER, on="n0")
    play.add("outside", None, {"cpu": 94}, on="n0")
    play.add("urgent", "hog", ALL_CORES, priority=9)
    play.add("polite", "hog", ALL_CORES, priority=9, may_displace=False)
    play.add("critical", "hog", ALL_CORES, priority=CRITICAL_PRIORITY)
    assert play.wait(MINUTE).gated() == ["critical", "urgent"]
    assert "could preempt" in play.why("urgent").message
    play.delete("a")
    assert play.settle().gated() == ["critical"]


def test_a_gang_still_waits_whole_and_only_its_further_members_do_not():
    play = cluster()
    play.gang("large", 2, "hog", ALL_CORES)
    assert play.settle().gated() == ["large-0", "large-1"]
    play.gang("elastic", 2, "a", ALL_CORES, minimum=1)
    assert (play.wait(DAY).running(), play.gated("elastic"), play.evicted) == (
        ["elastic-0"],
        [],
        [],
    )


def test_with_nodes_to_come_it_is_released_with_the_exclusion():
    play = cluster(capacity={"gpu": 64})
    play.add("a", "a", TRAINER, on="n0")
    play.add("urgent", "hog", ALL_CORES, priority=9)
    assert play.settle().avoided["urgent"] == ("n0",)


@pytest.mark.parametrize("leader", [False, True])
@pytest.mark.parametrize("spare", [0, 1])
def test_a_gangs_min_does_not_cover_its_members_that_hold_no_device(leader, spare):
    play = cluster({"gpu": 1})
    play.node("n1", {"cpu": 1, "gpu": 1})
    member = {"gang": "g", "gang_spec": GangSpec(3 - spare)}
    play.add("device", "hog", {"gpu": 1}, on="n1", **member)
    play.add("cores0", "hog", {"cpu": 48}, on="n0", leader=leader, **member)
    play.add("cores1", "hog", {"cpu": 48}, on="n0", **member)
    play.add("a", "a", {"cpu": 50, "gpu": 8})
    assert play.wait(MINUTE).running() == ["a", "device"]


def test_such_a_member_is_the_last_resort():
    play = cluster({"gpu": 1})
    play.node("n1", {"cpu": 96, "gpu": 9})
    play.quota("borrower", 0)
    member = {"gang": "g", "gang_spec": GangSpec(2)}
    play.add("device", "hog", {"gpu": 1}, on="n1", **member)
    play.add("cores", "hog", ALL_CORES, on="n0", **member)
    play.add("borrower", "borrower", 8, on="n1", since=play.now - DAY)
    play.add("a", "a", TRAINER)
    assert play.wait(MINUTE).evicted == ["borrower"]
