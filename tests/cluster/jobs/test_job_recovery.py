"""What a reclaim has begun is finished or undone, whatever happens to quotagate meanwhile."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.conflicts import rewrite
from quotagate.workloads import keys
from quotagate.workloads.suspension import suspending
from tests.support.cluster.operators import (
    JOB_SETS,
    PYTORCH_JOBS,
    Operators,
    assert_unharmed,
    messages,
    says,
    uids,
    wait_replaced,
)
from tests.support.cluster.readers import condition_of, is_terminating
from tests.support.cluster.untracking import untrack_as_quotagate
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.owners import failure_policy, job, job_set, pytorch_job, replicated_job

MARK, EVICT_AT = "quotagate.io/suspended", "quotagate.io/evict-at"


@pytest.fixture
def operators(cluster):
    with closing(Operators(cluster)) as operators:
        yield operators


def annotation(cluster, resource, name, key):
    return cluster.get(resource, name)["metadata"].get("annotations", {}).get(key)


def suspend_as_quotagate(cluster, name):
    def patch_for(stored):
        return suspending(stored, "spec.suspend", "Reclaimed")

    assert cluster.api.run(rewrite(cluster.api.client, kinds.JOBS, name, "default", patch_for))


def test_the_next_leader_finishes_a_reclaim_and_leaves_a_users_suspension(cluster, operators):
    cluster.nodes(4, gpu=8)
    replica = cluster.serve("--lease-duration", "4s")
    cluster.quota("a", {"gpu": 8})
    cluster.quota("b", {"gpu": 0})
    operators.submit(job_set("train", replicated_job("workers", 4, gpu=8), quota="b"))
    for name in ("paused", "spared"):
        operators.submit(job(name, 1, quota="b"))
    cluster.wait_running("", 6)
    first = uids(cluster, "train")

    # With its operator stopped, the JobSet's pods stay, and so does its suspension.
    with operators.paused():
        cluster.pod("owner", "a", gpu=8)
        wait_for(lambda: annotation(cluster, JOB_SETS, "train", MARK), "Reclaimed")
        replica.kill()
    suspend_as_quotagate(cluster, "paused")
    for suspend in (False, True):
        cluster.kubectl("patch", "job", "paused", "-p", json.dumps({"spec": {"suspend": suspend}}))
    (spared,) = cluster.running("spared")
    untrack_as_quotagate(cluster, spared)
    assert cluster.get(JOB_SETS, "train")["spec"]["suspend"]

    replica.restart()
    cluster.wait_running("owner")
    wait_replaced(cluster, "train", first, 4)
    wait_for(lambda: cluster.get_pod(spared)["metadata"].get("finalizers"), [keys.JOB_TRACKING])
    wait_for(lambda: annotation(cluster, kinds.JOBS, "paused", MARK), None)
    assert cluster.get(kinds.JOBS, "paused")["spec"]["suspend"]
    cluster.delete(kinds.JOBS, "paused")
    cluster.finish("owner")
    cluster.wait_running("train", 4)
    assert_unharmed(cluster)

    replica.kill()
    untrack_as_quotagate(cluster, spared)
    operators.submit(job("left", 1, spec={"suspend": False}))
    suspend_as_quotagate(cluster, "left")
    assert "Resumed Job default/left" in cluster.quotagate("uninstall", "--yes").stdout
    assert cluster.get_pod(spared)["metadata"]["finalizers"] == [keys.JOB_TRACKING]
    assert_unharmed(cluster)


def test_a_victim_gets_notice_which_is_withdrawn_with_the_plan(cluster):
    cluster.node(cpu=1)
    replica = cluster.serve("--reclaim-delay", "1h", "--lease-duration", "4s")
    cluster.quota("a", 1)
    cluster.quota("b", 0)
    cluster.pod("victim", "b")
    cluster.wait_running("victim")
    cluster.pod("owner", "a")
    due = wait_for(lambda: annotation(cluster, kinds.PODS, "victim", EVICT_AT))
    cluster.wait_reason("owner", "ReclaimPlanned", due)
    (event,) = wait_for(lambda: cluster.events("victim", "EvictionPlanned"))
    assert due in event["message"] and "owner" in event["message"]
    cluster.delete_pod("owner")
    wait_for(lambda: annotation(cluster, kinds.PODS, "victim", EVICT_AT), None)
    wait_for(lambda: cluster.events("victim", "EvictionWithdrawn"))

    cluster.pod("second", "a")
    wait_for(lambda: annotation(cluster, kinds.PODS, "victim", EVICT_AT))
    replica.kill()
    cluster.delete_pod("second")
    replica.restart()
    wait_for(lambda: annotation(cluster, kinds.PODS, "victim", EVICT_AT), None)
    assert cluster.running() == ["victim"]


def test_a_budget_keeps_a_job_whole_until_the_reclaim_deadline(cluster, operators):
    cluster.node(cpu=3)
    cluster.serve("--reclaim-deadline", "34s")
    cluster.quota("a", 3)
    cluster.quota("b", 0)
    slow = {"labels": {"app": "held"}, "grace": 3600, "terminate_after": "1h"}
    operators.submit(job("gang", 2, distributed=True, quota="b", **slow))
    cluster.pod("single", "b", **slow)
    cluster.wait_running("", 3)
    cluster.budget("held", {"app": "held"}, allows=0, minAvailable=3)
    old, victims = uids(cluster, "gang"), cluster.running()
    cluster.pod("owner", "a", cpu=3)
    cluster.wait_reason("owner", "ReclaimDeadline")

    def grace_of(name):
        return cluster.get_pod(name)["metadata"].get("deletionGracePeriodSeconds", 3600)

    wait_for(lambda: max(map(grace_of, victims)) <= 35)
    assert "Suspended by quotagate" in messages(cluster, "gang", "Reclaimed")
    for name in victims:
        cluster.delete_pod(name, grace_seconds=0)
    cluster.wait_running("owner")
    wait_replaced(cluster, "gang", old, 2)
    assert_unharmed(cluster)


def test_a_forced_eviction_is_a_disruption_to_the_job(cluster, operators):
    cluster.node(cpu=1)
    cluster.serve("--reclaim-deadline", "1s")
    cluster.quota("a", 1)
    cluster.quota("b", 0)
    rules = failure_policy(("Ignore", "DisruptionTarget"), ("FailJob", "NotIn", 42))
    operators.submit(job("held", 1, quota="b", spec=rules, labels={"app": "held"}))
    (name,) = cluster.wait_running("held")
    finalizers = [keys.JOB_TRACKING, "a/b"]
    cluster.patch(kinds.PODS, name, {"metadata": {"finalizers": finalizers}})
    cluster.budget("held", {"app": "held"}, allows=0, minAvailable=1)
    cluster.pod("owner", "a")
    cluster.wait_running("owner")
    assert condition_of(cluster.get_pod(name), "DisruptionTarget")["status"] == "True"
    cluster.wait_gated("held")
    assert_unharmed(cluster)
    cluster.patch(kinds.PODS, name, {"metadata": {"finalizers": None}})


@pytest.mark.parametrize("successor", ["the next leader", "uninstall"])
def test_whoever_comes_next_resumes_a_training_job_only_once_its_pods_have_gone(
    cluster, operators, successor
):
    cluster.node(cpu=2)
    replica = cluster.serve("--lease-duration", "4s")
    cluster.quota("a", 1)
    cluster.quota("b", 0)
    slow = {"grace": 60, "terminate_after": "1h"}
    operators.submit(pytorch_job("train", 1, policy="Never", pod=slow, quota="b"))
    old = cluster.wait_running("train", 2)
    cluster.pod("owner", "a")
    wait_for(lambda: all(is_terminating(cluster.get_pod(name)) for name in old))
    replica.kill()
    # Once this one is resumed, the successor has passed the other over.
    operators.submit(job("quick", 0))
    suspend_as_quotagate(cluster, "quick")
    with ThreadPoolExecutor() as pool:
        if successor == "uninstall":
            done = pool.submit(cluster.quotagate, "uninstall", "--yes")
        else:
            done = pool.submit(replica.restart)
        wait_for(lambda: annotation(cluster, kinds.JOBS, "quick", MARK), None)
        is_suspended = annotation(cluster, PYTORCH_JOBS, "train", MARK)
        for name in old:
            cluster.delete_pod(name, grace_seconds=0)
    assert is_suspended
    if successor == "uninstall":
        assert "Resumed PyTorchJob default/train" in done.result().stdout
    wait_for(lambda: len(uids(cluster, "train")), 2)
    assert not says(cluster.get(PYTORCH_JOBS, "train"), "Failed")
