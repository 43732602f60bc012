"""The guarantee under pressure, on few nodes and with short settings.

tests/engine/test_pressure.py has the same at full size, and what takes hours.
"""

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from tests.support.cluster.objects import ADMITTED, ALLOWED, G
from tests.support.cluster.readers import condition_of, state_of
from tests.support.cluster.sharing import served_with
from tests.support.cluster.unplaceable import UNPLACEABLE, wait_refused
from tests.support.cluster.waiting import wait_for

served, cluster = served_with("--unschedulable-timeout", "2s")

THEIR_GATE = {"schedulingGates": [{"name": "example.com/data"}]}


def slow(seconds):
    return {"grace": seconds, "terminate_after": f"{seconds}s"}


def lend(cluster, nodes, cpu=1, owners_min=1):
    cluster.quota("a", owners_min)
    cluster.quota("b")
    return cluster.nodes(nodes, cpu=cpu)


def remove_their_gate(cluster, name):
    gates = [{"$patch": "delete", "name": "example.com/data"}]
    cluster.patch(kinds.PODS, name, {"spec": {"schedulingGates": gates}}, kind=Patch.STRATEGIC)


def test_a_one_sided_link_to_another_namespaces_gang_has_no_effect_on_it(cluster):
    lend(cluster, 1, cpu=4, owners_min=2)
    cluster.quota("owner", 2)
    cluster.edit_quota("b", annotations={ALLOWED: '["evil"]'})

    def intruder(name, size, **options):
        link = {G + "groups": f'["evil/{name}","default/g"]', G + "waiting-time": "1s"}
        gang = {"gang": name, "gang_size": size, "annotations": link}
        cluster.pod(name, "b", namespace="evil", **gang, **options)

    intruder("incomplete", 5, cpu="1m")
    cluster.pods("g", 2, "a", gang="g", gang_size=2, preemptible=False)
    members = cluster.wait_running("g", 2)
    cluster.delete_pod("incomplete")
    intruder("late", 1, cpu="1m", spec=UNPLACEABLE)
    cluster.wait_gone("late")
    intruder("borrower", 1, cpu=2)
    cluster.wait_running("borrower")
    cluster.pod("owner", "owner", cpu=2)
    wait_for(cluster.running, [*members, "owner"])
    assert cluster.evictions() == ["late", "borrower"]


def test_a_gang_finds_the_only_nodes_that_no_budget_shields(cluster):
    nodes = lend(cluster, 12, owners_min=2)
    for index, node in enumerate(nodes):
        cluster.pod(f"b-{index}", "b", on=node, labels={"kept": str(index not in (1, 10))})
    cluster.wait_running("b", 12)
    cluster.budget("none", {"kept": "True"}, minAvailable=10, allows=0)
    cluster.pods("g", 2, "a", gang="g", gang_size=2)
    cluster.wait_running("g", 2)
    assert sorted(cluster.evictions()) == ["b-1", "b-10"]


def test_a_tenant_that_displaces_its_own_slow_pods_delays_no_owner(cluster):
    (large,) = lend(cluster, 1)
    cluster.pod("borrower", "b", on=large)
    cluster.wait_running("borrower")
    small = cluster.node(cpu="100m")
    cluster.quota("c", 0, "100m")
    cluster.pods("low", 10, "c", cpu="10m", on=small, **slow(86400))
    cluster.wait_running("low", 10)
    cluster.pods("high", 10, "c", cpu="10m", priority=5)
    cluster.wait_state("Terminating", "low", 10)
    cluster.pod("owner", "a")
    cluster.wait_running("owner")


def test_neither_a_slow_leaver_nor_a_young_slow_victim_is_waited_for(cluster):
    lend(cluster, 3)
    for name, options in (("quick", slow(1)), ("leaver", slow(604800)), ("young", slow(3600))):
        cluster.pod(name, "b", **options)
        cluster.wait_running(name)
    cluster.delete_pod("leaver")
    cluster.pod("owner", "a")
    wait_for(cluster.states, {"leaver": "Terminating", "young": "Running", "owner": "Running"})
    assert cluster.evictions() == ["quick"]


def test_a_gang_that_waits_for_its_victims_keeps_nobody_off_an_idle_node(cluster):
    lend(cluster, 4, cpu=2, owners_min=8)
    cluster.pods("b", 4, "b", cpu=2, **slow(3600))
    cluster.wait_running("b", 4)
    idle = cluster.node(cpu=1)
    cluster.quota("c", 1)
    cluster.pods("g", 4, "a", cpu=2, gang="g", gang_size=4)
    cluster.wait_state("Terminating", "b", 4)
    cluster.pod("c", "c")
    assert cluster.node_of(*cluster.wait_running("c")) == idle


def test_a_quota_that_lost_to_bursts_gets_its_share_again_at_once(cluster):
    lend(cluster, 1, cpu=2, owners_min=0)
    cluster.quota("service", 2)
    cluster.deployment("b", "b", 2)
    for burst in range(4):
        cluster.wait_running("b-", 2)
        cluster.pod(f"a-{burst}", "a")
        cluster.wait_running("a-")
        cluster.pod(f"service-{burst}", "service", cpu=2)
        wait_for(cluster.running, [f"service-{burst}"])
        cluster.delete_pod(f"service-{burst}")


def test_an_owner_names_each_budget_in_its_way_and_starts_when_the_last_is_deleted(cluster):
    lend(cluster, 1)
    cluster.pod("borrower", "b", labels={"app": "web"})
    cluster.wait_running("borrower")
    cluster.budget("one", {"app": "web"}, minAvailable=1, allows=0)
    cluster.budget("two", {"app": "web"}, minAvailable=0, allows=1)
    cluster.pod("owner", "a")
    cluster.wait_reason("owner", "ReclaimDeadline", saying="default/one and default/two")
    cluster.delete(kinds.DISRUPTION_BUDGETS, "two")
    cluster.wait_reason("owner", "ReclaimDeadline", saying="PodDisruptionBudget default/one")
    assert cluster.writes("pods/eviction") == []
    cluster.delete(kinds.DISRUPTION_BUDGETS, "one")
    cluster.wait_running("owner")


@pytest.mark.parametrize("needed", [1, 2])
def test_an_unready_pod_goes_when_the_eviction_api_would_let_it(cluster, needed):
    lend(cluster, 2)
    for name in ("unready", "ready"):
        cluster.pod(name, "b", labels={"app": "web"})
        cluster.wait_running(name)
    status = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    cluster.patch(kinds.PODS, "unready", status, kind=Patch.STRATEGIC, subresource="status")
    cluster.budget("web", {"app": "web"}, allows=0, minAvailable=needed)
    cluster.pod("owner", "a")
    if needed == 2:
        cluster.wait_reason("owner", "ReclaimDeadline", saying="default/web")
        lenient = {"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}
        cluster.patch(kinds.DISRUPTION_BUDGETS, "web", lenient)
    cluster.wait_running("owner")
    assert [write.name for write in cluster.writes("pods/eviction")] == ["unready"]


def test_a_pod_that_the_scheduler_refuses_costs_no_other_pod_its_guarantee(cluster):
    first, second = lend(cluster, 2, owners_min=2)
    cluster.deployment("b", "b", 2)
    cluster.wait_running("b", 2)
    cluster.pod("refused", "a", on=first, spec=UNPLACEABLE)
    wait_for(cluster.evictions)
    wait_refused(cluster, "refused")
    cluster.wait_running("b", 2)
    cluster.pod("second", "a", on=second)
    cluster.wait_running("second")
    assert len(cluster.evictions()) == 2


def test_a_department_within_its_min_keeps_the_pods_of_a_leaf_with_none(cluster):
    cluster.quota("p", 8, is_parent=True, lends=False)
    cluster.quota("leaf", parent="p")
    cluster.quota("other", 8)
    for node in cluster.nodes(2, cpu=8):
        cluster.pod(f"leaf-{node}", "leaf", on=node)
    cluster.wait_running("leaf", 2)
    cluster.pod("whole", "other", cpu=8)
    cluster.wait_reason("whole", "NoNode", saying="are within their own min")
    assert cluster.evictions() == []


def test_evictions_by_share_min_and_priority_do_not_go_round(cluster):
    cluster.node(gpu=2)
    cluster.node(gpu=2, unschedulable=True)
    cluster.quota("d", {"gpu": 1}, weight={"gpu": 1})
    cluster.quota("b", {"gpu": 0}, weight={"gpu": 100})
    cluster.deployment("small", "d", 2, gpu=1)
    cluster.wait_running("small", 2)
    cluster.deployment("urgent", "d", gpu=2, priority=9)
    cluster.deployment("b", "b", 2, gpu=2)

    def is_at_rest():
        """Nobody has a plan, and nobody is evicted while a bystander starts, runs and ends."""
        before = cluster.evictions()
        cluster.pod("bystander", cpu="1m", run_for="1s")
        cluster.wait_state("Succeeded", "bystander")
        cluster.delete_pod("bystander")
        cluster.wait_gone("bystander")
        # One list, since a pod that is gated now may be released a moment later.
        gated = [pod for pod in cluster.list(kinds.PODS) if state_of(pod) == "Gated"]
        reasons = {(condition_of(pod, ADMITTED) or {}).get("reason") for pod in gated}
        return cluster.evictions() == before and reasons.isdisjoint({"Reclaiming", "Queued", None})

    wait_for(is_at_rest)
    assert 0 < len(cluster.evictions()) <= 8


def test_an_urgent_pod_larger_than_min_displaces_its_own_team(cluster):
    lend(cluster, 1, cpu=8, owners_min=4)
    cluster.deployment("low", "a", 8)
    cluster.wait_running("low", 8)
    cluster.pod("urgent", "a", cpu=6, priority=100)
    cluster.wait_running("urgent")
    cluster.wait_gated("low", 6)
    assert len(cluster.evictions()) == 6


def test_a_non_preemptible_member_that_asks_for_nothing_shields_no_gang(cluster):
    lend(cluster, 1, cpu=2, owners_min=2)
    member = {"gang": "g", "gang_size": 3}
    cluster.pod("anchor", "b", cpu=0, preemptible=False, **member)
    workers = cluster.pods("g", 2, "b", **member)
    cluster.wait_running("", 3)
    cluster.pod("owner", "a", cpu=2)
    wait_for(cluster.running, ["anchor", "owner"])
    assert sorted(cluster.evictions()) == workers


def test_a_gang_timeout_leaves_the_non_preemptible_members(cluster):
    lend(cluster, 1, cpu=3, owners_min=3)
    cluster.pod_group("g", 3, scheduleTimeoutSeconds=1)
    cluster.pod("kept", "a", gang="g", preemptible=False)
    cluster.pod("placed", "a", gang="g")
    cluster.pod("refused", "a", gang="g", spec=UNPLACEABLE)
    wait_for(cluster.states, {"kept": "Running"})
    assert sorted(cluster.evictions()) == ["placed", "refused"]


def test_behind_another_gate_a_pod_takes_no_room_and_its_gangs_clock_stands(cluster):
    cluster.node()
    cluster.quota("a", 2, 2)
    cluster.quota("b", 1)
    cluster.pod_group("g", 2, scheduleTimeoutSeconds=3)
    members = cluster.pods("g", 2, "a", gang="g", spec=THEIR_GATE)
    cluster.wait_reason("g-0", "OtherGate", saying="example.com/data")
    cluster.pod("ready", "a", cpu=2)
    cluster.wait_running("ready")
    cluster.delete_pod("ready")
    # A younger gang with the same timeout shows that the time has passed.
    cluster.pod_group("clock", 1, scheduleTimeoutSeconds=3)
    cluster.pod("clock", "b", gang="clock", spec=UNPLACEABLE)
    cluster.wait_gone("clock")
    for name in members:
        remove_their_gate(cluster, name)
    wait_for(cluster.running, members)
    assert cluster.evictions() == ["clock"]


def test_a_pod_binds_beside_waiting_pods_that_each_have_a_selector_of_their_own(cluster):
    lend(cluster, 1, cpu=3)
    cluster.pod("full", "b", cpu=2)
    cluster.wait_running("full")
    for index in range(30):
        terms = [{"matchExpressions": [{"key": f"key{index}", "operator": "DoesNotExist"}]}]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        cluster.pod(f"b-{index}", "b", cpu=2, spec={"affinity": {"nodeAffinity": required}})
    cluster.pod("a", "a")
    wait_for(cluster.running, ["a", "full"])
