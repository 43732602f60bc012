"""The guarantee under pressure, where a test needs settings of its own."""

from quotagate.kube import resources as kinds
from tests.support.cluster.unplaceable import wait_refused
from tests.support.cluster.waiting import wait_for

WEEK = {"grace": 604800, "terminate_after": "604800s"}


def test_the_deadline_overrules_what_tenants_set_and_nothing_that_an_admin_set(cluster):
    cluster.serve("--reclaim-deadline", "35s")
    cluster.quota("a", 5)
    cluster.quota("b")
    for name, spec in (("patient", {"minRunTime": "8h"}), ("trusted", {"keepBudgets": True})):
        cluster.quota(name)
        metadata = {"name": name, "namespace": "default"}
        cluster.create(kinds.QUOTA_POLICIES, {"metadata": metadata, "spec": spec})
    borrowers = {
        "slow": ("b", WEEK),
        "terminating": ("b", WEEK),
        "shielded": ("b", {"labels": {"app": "web"}}),
        "young": ("patient", {}),
        "kept": ("trusted", {"labels": {"app": "web"}}),
    }
    for name, (quota, options) in borrowers.items():
        cluster.pod(name, quota, on=cluster.node(name, cpu=1), **options)
    cluster.wait_running("", 5)
    cluster.budget("web", {"app": "web"}, minAvailable=2, allows=0)
    cluster.delete_pod("terminating")
    for name in borrowers:
        cluster.pod(f"owner-{name}", "a", on=name)
    cluster.wait_reason("owner-young", "MinRunTime", saying="default/young")
    cluster.wait_reason("owner-kept", "DisruptionBudget", saying="default/web")
    started = ["kept", "owner-shielded", "owner-slow", "owner-terminating", "young"]
    wait_for(cluster.running, started, timeout=90)
    assert sorted(cluster.evictions()) == ["slow", "terminating"]
    wait_for(lambda: cluster.events("terminating", "GraceCutShort"))
    for name in ("slow", "shielded"):
        wait_for(lambda name=name: cluster.events(name, "Reclaimed"))


def test_each_owner_has_a_plan_or_names_the_eviction_rate(cluster):
    cluster.node(cpu=10)
    cluster.serve("--evictions-per-minute", "6")
    cluster.quota("a", 10)
    cluster.quota("b")
    cluster.pods("b", 10, "b")
    cluster.wait_running("b", 10)
    cluster.pods("a", 10, "a")
    cluster.wait_running("a", 6)
    for name in cluster.wait_gated("a", 4):
        cluster.wait_reason(name, "EvictionLimit")
    assert len(cluster.evictions()) == 6


def test_unplaced_borrowers_do_not_take_the_node_that_is_cleared_when_no_new_one_comes(cluster):
    cluster.serve("--unschedulable-timeout", "2s", "--capacity", "nvidia.com/gpu=64")
    cluster.nodes(4, gpu=8)
    cluster.quota("a", {"gpu": 8})
    cluster.quota("b", {"gpu": 0})
    pods = cluster.pods("b", 7, "b", gpu=8)
    running = cluster.wait_running("b", 4)
    for name in set(pods).difference(running):
        wait_refused(cluster, name)
    cluster.pod("owner", "a", gpu=8)
    cluster.wait_running("owner")
    assert len(set(cluster.evictions()).intersection(running)) == 1
    assert set(cluster.wait_running("b", 3)) < set(running)


def test_the_cheapest_borrower_stays_if_its_quota_owes_only_its_unplaced_pod(cluster):
    cluster.serve("--unschedulable-timeout", "2s", "--capacity", "nvidia.com/gpu=8")
    cluster.nodes(1, gpu=2)
    for name, least in (("a", 1), ("b", 1), ("c", 0)):
        cluster.quota(name, {"gpu": least})
    cluster.pod("dear", "c", gpu=1, priority=9)
    cluster.wait_running("dear")
    cluster.pod("cheap", "b", gpu=1)
    cluster.wait_running("cheap")
    cluster.pod("unplaced", "b", gpu=1)
    wait_refused(cluster, "unplaced")
    cluster.pod("owner", "a", gpu=1)
    wait_for(cluster.states, {"owner": "Running", "cheap": "Running"})
    assert sorted(cluster.evictions()) == ["dear", "unplaced"]
