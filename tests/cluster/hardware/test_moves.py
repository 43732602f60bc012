"""Whole nodes for a team within its min, when small pods sit on all of them."""

import json
import time

from quotagate.engine.model.wording import instant
from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU
from tests.support.cluster.hardware import wait_capacity
from tests.support.cluster.readers import name_of
from tests.support.cluster.waiting import wait_for, wait_for_the_next_second

DAY = 24 * 3600


def scattered(cluster, submit):
    """Quota a gets two GPUs on each of four nodes, since the rest is taken when it asks."""
    nodes = cluster.nodes(4, gpu=8)
    cluster.quota("a", {GPU: 8})
    cluster.quota("b", {GPU: 24})
    wait_capacity(cluster, {GPU: 32})
    for node in nodes:
        cluster.pod(f"filler-{node}", "b", gpu=6, on=node)
    fillers = cluster.wait_running("filler", 4)
    submit()
    pods = cluster.wait_running("small", 8)
    for name in fillers:
        cluster.delete_pod(name, grace_seconds=0)
    cluster.wait_gone("filler")
    return pods


def moved_at(cluster):
    annotations = cluster.get(kinds.DEPLOYMENTS, "small")["metadata"]["annotations"]
    return annotations.get("quotagate.io/moved-at")


def test_six_replicas_are_moved_one_at_a_time_and_all_run_again(cluster):
    replica = cluster.serve()
    scattered(cluster, lambda: cluster.deployment("small", "a", 8, gpu=1))
    cluster.budget("small", {"app": "small"}, maxUnavailable=1, allows=1)
    cluster.pods("large", 3, "b", gpu=8)
    cluster.wait_running("large", 3)
    assert len(set(map(cluster.node_of, cluster.wait_running("small", 8)))) == 1
    assert len(cluster.evictions()) == 6
    events = wait_for(lambda: found if len(found := cluster.events(reason="Moved")) == 6 else None)
    assert all("Room for its replacement is reserved on node-" in e["message"] for e in events)
    assert moved_at(cluster)
    assert replica.metric("quotagate_evictions_total", cause="Moved") == 6


def test_jobs_that_have_run_for_a_day_stay_and_the_best_node_is_held(cluster):
    cluster.serve("--hold-after", "1s")
    pods = scattered(cluster, lambda: cluster.job("small", "a", 8, gpu=1))
    for name in pods:
        status = cluster.get_pod(name)["status"]
        yesterday = instant(time.time() - DAY)
        conditions = [each | {"lastTransitionTime": yesterday} for each in status["conditions"]]
        patch = {"status": {"conditions": conditions, "startTime": yesterday}}
        cluster.patch(kinds.PODS, name, patch, subresource="status")
    cluster.pods("large", 3, "b", gpu=8, at_once=1)
    cluster.wait_reason("large-0", "NoNode", saying="is held for it")
    message = cluster.condition("large-0")["message"]
    awaited = [name for name in pods if name in message]
    assert len(awaited) == 2 and cluster.node_of(awaited[0]) in message
    assert cluster.evictions() == []
    for name in awaited:
        cluster.finish(name)
    cluster.wait_running("large", 1)


def test_a_crash_between_an_eviction_and_its_replacement_harms_nobody(cluster):
    replica = cluster.serve()
    first = scattered(cluster, lambda: cluster.deployment("small", "a", 8, gpu=1))
    # No replacement can be created until the crash.
    limit = {"metadata": {"name": "none", "namespace": "default"}, "spec": {"hard": {"pods": 0}}}
    cluster.pod("large", "late", gpu=8)
    cluster.wait_gated("large")
    cluster.kubectl("create", "-f-", input={"apiVersion": "v1", "kind": "ResourceQuota"} | limit)
    cluster.delete(kinds.ELASTIC_QUOTAS, "b")
    wait_for_the_next_second()
    cluster.quota("late", {GPU: 24})
    wait_for(lambda: len(cluster.evictions()), 1)
    replica.kill()
    cluster.kubectl("delete", "resourcequota", "none")
    replica.restart()
    cluster.wait_running("large")
    cluster.wait_running("small", 8)
    assert set(cluster.evictions()) <= set(first) and len(cluster.evictions()) <= 3


def test_plan_and_explain_show_the_moves_before_they_are_made(cluster):
    cluster.serve("--reclaim-delay", "10m")
    scattered(cluster, lambda: cluster.deployment("small", "a", 8, gpu=1))
    cluster.pod("large", "b", gpu=8)
    cluster.wait_reason("large", "Moving")
    explained = json.loads(cluster.quotagate("explain", "large", "-o", "json").stdout)
    assert explained["reason"] == "Moving"
    noticed = wait_for(
        lambda: found if len(found := with_notice(cluster)) == 2 else None,
    )
    assert "reserved on node-" in cluster.quotagate("explain", noticed[0]).stdout


def with_notice(cluster):
    pods = cluster.list(kinds.PODS)
    return [
        name_of(p) for p in pods if "quotagate.io/evict-at" in p["metadata"].get("annotations", {})
    ]
