"""What takes minutes or hours by default, shortened by flags, and what needs serve restarted."""

import time
from itertools import count

from quotagate.api.pods.admission_annotation import ungating_patch
from quotagate.engine.model.wording import instant
from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from tests.support.cluster.waiting import wait_for


def is_unschedulable(cluster, name):
    return (cluster.condition(name, "PodScheduled") or {}).get("reason") == "Unschedulable"


def test_a_stream_of_small_pods_does_not_starve_a_gang(cluster):
    cluster.node(gpu=8)
    cluster.serve("--hold-after", "2s")
    cluster.quota("a", {"gpu": 8})
    cluster.pod("small-first", "a", gpu=1)
    cluster.wait_running("small")
    cluster.job("gang", "a", 8, gpu=1, gang="gang", gang_size=8)
    cluster.wait_gated("gang", 8)
    numbers, earlier = count(), ["small-first"]

    def relay():
        """No small pod ends until the next has started or is held back."""
        name = f"small-{next(numbers)}"
        cluster.pod(name, "a", gpu=1)
        wait_for(lambda: name in cluster.running(name) or cluster.condition(name))
        cluster.finish(earlier.pop())
        earlier.append(name)
        return cluster.condition(name)

    assert wait_for(relay)["reason"] == "RoomHeld"
    cluster.wait_running("gang", 8)
    assert (cluster.gated(), cluster.evictions()) == (earlier, [])


def test_eviction_comes_when_the_minimum_run_time_ends_and_the_owner_is_told_when(cluster):
    cluster.node(cpu=1)
    cluster.quota("a", 1)
    cluster.quota("b")
    cluster.deployment("b", "b")
    (borrower,) = cluster.wait_running("b")
    serve = cluster.serve("--min-run-time", "10m")

    def age_by(seconds):
        started = int(time.time()) - seconds
        placed = {"type": "PodScheduled", "lastTransitionTime": instant(started)}
        status = {"status": {"conditions": [placed]}}
        cluster.patch(kinds.PODS, borrower, status, kind=Patch.STRATEGIC, subresource="status")
        return started + 600

    due = age_by(120)
    cluster.pod("owner", "a")
    cluster.wait_reason("owner", "MinRunTime", saying=instant(due))
    assert serve.metric("quotagate_waiting_pods", quota="a", reason="MinRunTime") == 1
    cluster.delete_pod("owner")
    due = age_by(598)
    cluster.pod("later", "a")
    assert wait_for(cluster.evictions) == [borrower]
    assert time.time() >= due
    cluster.wait_running("later")


def test_a_pod_stuck_on_a_dead_node_is_replaced_and_its_room_is_not_free(cluster):
    dead = cluster.node(gpu=8)
    cluster.serve("--terminating-timeout", "1s")
    cluster.quota("a", {"gpu": 8}, {"gpu": 8})
    cluster.quota("b", {"gpu": 0})
    cluster.deployment("a", "a", gpu=8, grace=1)
    (stuck,) = cluster.wait_running("a")
    spare = cluster.node(gpu=8)
    cluster.set_ready(dead, False)
    cluster.delete_pod(stuck)
    assert cluster.node_of(*cluster.wait_running("a")) == spare
    cluster.pod("b", "b", gpu=1)
    cluster.wait_reason("b", "NoNode")
    assert cluster.states(stuck) == {stuck: "Terminating"}


def test_an_autoscaler_sees_only_the_pods_that_the_quota_allows(cluster):
    cluster.node()
    cluster.serve("--capacity", "nvidia.com/gpu=20")
    cluster.quota("a", {"gpu": 4}, {"gpu": 4})
    cluster.quota("b", {"gpu": 0, "cpu": 0})
    cluster.pod("bystander", "b")
    cluster.pod("first", "a", gpu=1)
    wait_for(lambda: is_unschedulable(cluster, "first"))
    cluster.delete_pod("first")
    pods = cluster.pods("whole", 5, "a", gpu=4)
    (released,) = set(pods).difference(cluster.wait_gated("whole", 4))
    wait_for(lambda: is_unschedulable(cluster, released))
    cluster.node(gpu=4)
    wait_for(cluster.running, ["bystander", released])
    assert (len(cluster.gated()), cluster.evictions()) == (4, [])


def test_revoking_finds_gpu_overuse_behind_cpu_pods_with_nobody_waiting(cluster):
    cluster.node(cpu=8, gpu=2)
    cluster.serve("--revoke-after", "500ms")
    cluster.quota("b", {"gpu": 0, "cpu": 0})
    cluster.pod("cpu", "b")
    cluster.deployment("gpu", "b", 2, gpu=1, priority=10)
    cluster.wait_running("", 3)
    cluster.edit_quota("b", max={"gpu": 1})
    cluster.wait_reason(*cluster.wait_gated("gpu"), "AtMax")
    (victim,) = cluster.evictions()
    assert victim.startswith("gpu")
    wait_for(lambda: cluster.events(victim, "OverRuntime"))


def test_a_gang_release_cut_short_by_a_crash_is_finished_before_anybody_else(cluster):
    serve = cluster.serve()
    cluster.quota("a", 4, 4)
    cluster.pod("eager", "a")
    members = cluster.pods("g", 4, "a", gang="g", gang_size=4)
    serve.kill()
    cluster.node()
    for name in members[:2]:
        uid = cluster.get_pod(name)["metadata"]["uid"]
        cluster.patch(kinds.PODS, name, ungating_patch(uid), kind=Patch.STRATEGIC)
    serve.restart()
    wait_for(cluster.running, members)
    cluster.wait_reason("eager", "AtMax")


def test_a_reclaim_that_an_unmodelled_constraint_defeats_is_not_repeated(cluster):
    cluster.node(cpu=4)
    cluster.serve("--unschedulable-timeout", "1s")
    cluster.quota("a", 4)
    cluster.quota("b")
    cluster.deployment("b", "b", 4)
    cluster.wait_running("b", 4)
    # Nothing provisions this volume.
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    unbound = {"volumes": [{"name": "v", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}}]}
    cluster.pod("picky", "a", spec=unbound)
    wait_for(lambda: is_unschedulable(cluster, "picky"))
    cluster.wait_running("b", 4)
    cluster.pod("picky-too", "a", spec=unbound)
    cluster.wait_reason("picky-too", saying="Nobody more is evicted for such pods")
    assert len(cluster.evictions()) == 1
