"""Borrowers are Deployments, so every victim comes straight back."""

from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from tests.support.cluster.readers import condition_of
from tests.support.cluster.sharing import served_with
from tests.support.cluster.waiting import wait_for

served, cluster = served_with()

GPUS = {"gpu": 0}


def borrow(cluster, name, replicas, quota="b", **pod):
    """Returns the node of each of its pods."""
    cluster.deployment(name, quota, replicas, **pod)
    return {each: cluster.node_of(each) for each in cluster.wait_running(f"{name}-", replicas)}


def settled(cluster, prefix, count):
    """The evictions, once the victims' replacements are there and say why they wait."""
    for name in cluster.wait_gated(prefix, count):
        cluster.wait_reason(name)
    return cluster.evictions()


def test_victims_come_from_one_node_and_nobody_goes_if_no_node_can_work(cluster):
    cluster.nodes(2, gpu=2)
    cluster.quota("a", {"gpu": 2})
    cluster.quota("b", GPUS)
    nodes = borrow(cluster, "b", 4, gpu=1)
    cluster.pod("nowhere", "a", gpu=2, on="no-such-node")
    cluster.wait_reason("nowhere", "NeverFits")
    assert cluster.evictions() == []
    cluster.pod("owner", "a", gpu=2)
    cluster.wait_running("owner")
    assert [nodes[victim] for victim in settled(cluster, "b-", 2)] == [cluster.node_of("owner")] * 2


def test_a_fragmented_node_is_cleared_and_the_replacement_keeps_off_it(cluster):
    cluster.quota("a", {"gpu": 2})
    cluster.quota("b", GPUS)
    first = cluster.node(gpu=2)
    borrow(cluster, "b-one", 1, gpu=1, terminate_after="1s")
    cluster.cordon(first)
    cluster.node(gpu=2)
    borrow(cluster, "b-two", 1, gpu=1, terminate_after="1s")
    cluster.cordon(first, False)
    cluster.pod("owner", "a", gpu=2)
    cluster.wait_running("owner")
    assert cluster.node_of("owner") not in map(cluster.node_of, cluster.wait_running("b-", 2))
    assert len(cluster.evictions()) == 1


def test_a_cordoned_node_is_not_free_room(cluster):
    cluster.node(gpu=8)
    cluster.node(gpu=8, unschedulable=True)
    cluster.quota("a", {"gpu": 8})
    cluster.quota("b", GPUS)
    borrowers = borrow(cluster, "b", 8, gpu=1)
    cluster.pods("a", 8, "a", gpu=1)
    cluster.wait_running("a", 8)
    assert sorted(settled(cluster, "b-", 8)) == sorted(borrowers)


def test_the_pod_that_holds_the_gpu_goes_and_cheaper_cpu_pods_stay(cluster):
    cluster.node(cpu=8, gpu=1)
    cluster.quota("a", {"gpu": 1, "cpu": 1})
    cluster.quota("b", {"gpu": 0, "cpu": 0})
    borrow(cluster, "b-cpu", 3, cpu=1)
    holder = borrow(cluster, "b-gpu", 1, cpu=1, gpu=1, priority=10)
    cluster.pod("owner", "a", cpu=1, gpu=1)
    cluster.wait_running("owner")
    assert settled(cluster, "b-", 1) == list(holder)


def contest_the_only_node(cluster, borrowers_cpu):
    cluster.node(cpu=2, gpu=1)
    cluster.quota("a", {"gpu": 1, "cpu": 0})
    cluster.quota("b", {"gpu": 0, "cpu": borrowers_cpu})
    borrower = borrow(cluster, "b", 1, cpu=2, gpu=1)
    cluster.pod("owner", "a", cpu=2, gpu=1)
    return list(borrower)


def test_an_owner_of_the_gpu_borrows_the_cpu_that_it_needs_with_it(cluster):
    borrower = contest_the_only_node(cluster, borrowers_cpu=0)
    cluster.wait_running("owner")
    assert settled(cluster, "b-", 1) == borrower


def test_nobody_goes_where_each_could_evict_the_other_for_ever(cluster):
    contest_the_only_node(cluster, borrowers_cpu=2)
    cluster.wait_reason("owner", "Standoff")
    assert cluster.evictions() == []


def test_two_owners_take_one_pod_each_and_the_replacements_stay_gated(cluster):
    cluster.node(cpu=4)
    cluster.quota("b")
    borrow(cluster, "b", 4)
    for owner in ("owner-x", "owner-y"):
        cluster.quota(owner, 1)
        cluster.pod(owner, owner)
    cluster.wait_running("owner", 2)
    assert len(settled(cluster, "b-", 2)) == 2


def test_of_three_pods_that_each_exceed_their_share_two_run_and_nobody_is_evicted(cluster):
    cluster.nodes(2, gpu=8)
    for team in ("x", "y", "z"):
        cluster.quota(team, GPUS, {"gpu": 16})
        cluster.deployment(f"team-{team}", team, gpu=8)
    cluster.wait_running("team", 2)
    assert settled(cluster, "team", 1) == []


def test_a_stalled_rollout_keeps_its_old_pod_and_names_the_cure(cluster):
    cluster.node()
    cluster.quota("a", 1, 1)
    surge = {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}
    old = borrow(cluster, "web", 1, "a", strategy=surge)
    change = {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}}
    cluster.patch(kinds.DEPLOYMENTS, "web", change, kind=Patch.STRATEGIC)
    (new,) = cluster.wait_gated("web")
    cluster.wait_reason(new, "RolloutStalled", saying="maxUnavailable")
    assert cluster.running() == list(old)


def test_a_pod_displaces_only_lower_priorities_of_its_own_quota(cluster):
    cluster.node()
    cluster.quota("a", 2, 2)
    low = borrow(cluster, "low", 1, "a", priority=1)
    borrow(cluster, "high", 1, "a", priority=7)
    never = {"metadata": {"name": "polite"}, "value": 9, "preemptionPolicy": "Never"}
    cluster.create(kinds.PRIORITY_CLASSES, never)
    cluster.pod("equal", "a", priority=1)
    cluster.deployment("polite", "a", spec={"priorityClassName": "polite"})
    for name in cluster.wait_gated("", 2):
        cluster.wait_reason(name, "AtMax")
    assert cluster.evictions() == []
    cluster.delete(kinds.DEPLOYMENTS, "polite")
    cluster.wait_gone("polite")
    cluster.pod("urgent", "a", priority=5)
    cluster.wait_running("urgent")
    assert settled(cluster, "low", 1) == list(low)
    wait_for(lambda: cluster.events(*low, "Displaced"))


def test_a_borrower_of_high_priority_is_not_handed_to_the_schedulers_preemption(cluster):
    nodes = cluster.nodes(2, gpu=2)
    cluster.quota("a", {"gpu": 2})
    cluster.quota("b", GPUS)
    for node in nodes:
        cluster.pod(f"a-{node}", "a", gpu=1, on=node)
    guaranteed = cluster.wait_running("a", 2)
    cluster.pod("mighty", "b", gpu=2, priority=1000)
    cluster.wait_reason("mighty", "NoNode")
    assert cluster.running() == guaranteed
    assert cluster.events(reason="Preempted") == []


def test_lowering_max_leaves_running_pods_alone(cluster):
    cluster.node()
    cluster.quota("b", 0, 4)
    borrow(cluster, "b", 3)
    wait_for(lambda: cluster.amounts("b", "runtime"), {"cpu": "3"})
    cluster.edit_quota("b", max=1)
    wait_for(lambda: cluster.amounts("b", "runtime"), {"cpu": "1"})
    cluster.pod("more", "b")
    cluster.wait_reason("more", "AtMax")
    wait_for(lambda: cluster.used("b"), {"cpu": "3"})
    assert cluster.evictions() == []


def test_an_evicted_job_survives_with_or_without_a_failure_policy(cluster):
    cluster.node(cpu=2)
    cluster.quota("a", 2)
    cluster.quota("b")
    cluster.job("careful", "b")
    cluster.job("careless", "b", job_spec={"podFailurePolicy": None})
    cluster.wait_running("care", 2)
    cluster.pod("owner", "a", cpu=2)
    cluster.wait_running("owner")
    cluster.finish("owner")
    for name in ("careful", "careless"):
        cluster.finish(*cluster.wait_running(name))
        wait_for(lambda name=name: condition_of(cluster.get(kinds.JOBS, name), "Complete"))
    assert len(cluster.evictions()) == 2
