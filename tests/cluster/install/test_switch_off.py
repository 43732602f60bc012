"""The manual's switch-off with only kubectl, as it stands, with no replica alive."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from quotagate.api.crd_schema import definition
from quotagate.api.keys import SUSPENDED, UNTRACKED
from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from quotagate.kube.conflicts import rewrite
from quotagate.workloads.keys import JOB_TRACKING
from quotagate.workloads.kinds.table import BUILT_IN
from quotagate.workloads.suspension import is_suspended, suspending, untracking
from tests.support.cluster import objects
from tests.support.cluster.readers import is_gated
from tests.support.cluster.scenes import one_running_and_one_gated
from tests.support.cluster.tenant import refusal
from tests.support.cluster.waiting import wait_for
from tests.support.pages import shell_blocks

ANY_FIELDS = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
# The two MPIJobs share one CRD.
CUSTOM = {str(k.resource): k for k in BUILT_IN if k.suspend and k.resource is not kinds.JOBS}


@pytest.fixture
def switch_off(cluster):
    gates, reclaims = shell_blocks("operations/switch-off.md", "With only kubectl")
    return partial(cluster.shell, gates + reclaims)


def suspend_as_a_leader_does(cluster, resource, name, path="spec.suspend"):
    patch = partial(suspending, path=path, cause="Reclaimed")
    assert cluster.api.run(rewrite(cluster.api.client, resource, name, "default", patch))


def state(cluster, resource, name, path="spec.suspend"):
    """Whether it is suspended, and whether it has our mark."""
    stored = cluster.get(resource, name)
    return is_suspended(stored, path), SUSPENDED in stored["metadata"].get("annotations", {})


def test_pods_start_and_our_jobs_resume_but_no_users_suspension_is_undone(cluster, switch_off):
    serve = one_running_and_one_gated(cluster)
    for name in ("ours", "theirs", "both", "again", "spared"):
        cluster.job(name)
    [spared] = cluster.wait_running("spared")
    serve.kill()
    for name in ("ours", "both", "again"):
        suspend_as_a_leader_does(cluster, kinds.JOBS, name)
    for name, suspend in (("theirs", True), ("again", False), ("again", True)):
        cluster.kubectl("patch", "job", name, "-p", json.dumps({"spec": {"suspend": suspend}}))
    also = {"metadata": {"name": "both"}, "spec": {"suspend": True}}
    also |= {"apiVersion": "batch/v1", "kind": "Job"}
    cluster.kubectl("apply", "--server-side", "-f-", input=also)
    patch = untracking(cluster.get_pod(spared))
    del patch["metadata"]["resourceVersion"]
    assert not cluster.patch(kinds.PODS, spared, patch, kind=Patch.STRATEGIC)["metadata"].get(
        "finalizers"
    )

    assert switch_off().stderr == ""
    cluster.wait_running("a-", 2)
    assert not is_gated(cluster.pod("free", "a"))
    cluster.wait_running("ours")
    assert state(cluster, kinds.JOBS, "ours") == (False, False)
    for name in ("theirs", "both", "again"):
        assert state(cluster, kinds.JOBS, name) == (True, False), name
    metadata = cluster.get_pod(spared)["metadata"]
    assert metadata["finalizers"] == [JOB_TRACKING]
    assert UNTRACKED not in metadata.get("annotations", {})


def test_every_kind_resumes_and_kubeflows_only_once_their_old_pods_are_gone(cluster, switch_off):
    cluster.node()
    cluster.serve().kill()
    for kind in CUSTOM.values():
        cluster.create(kinds.CRDS, definition(kind.resource, [], ANY_FIELDS, []))
    for kind in CUSTOM.values():
        for name in ("slow", "quick"):
            body = {"metadata": objects.metadata(name), "spec": {}}
            wait_for(partial(refusal, partial(cluster.create, kind.resource, body)), None)
            suspend_as_a_leader_does(cluster, kind.resource, name, kind.suspend)
    old = objects.pod("old", terminate_after="never", grace=3600)
    old["metadata"]["ownerReferences"] = [
        {"apiVersion": resource.api_version, "kind": resource.kind, "name": "slow"}
        | {"uid": cluster.get(resource, "slow")["metadata"]["uid"]}
        for resource in (kind.resource for kind in CUSTOM.values())
    ]
    cluster.create(kinds.PODS, old)
    cluster.wait_running("old")
    cluster.delete_pod("old")

    def unfinished(name):
        return {
            key for key, k in CUSTOM.items() if any(state(cluster, k.resource, name, k.suspend))
        }

    kubeflows = {key for key, kind in CUSTOM.items() if kind.resource.group == "kubeflow.org"}

    def only_kubeflow_waits():
        return not unfinished("quick") and unfinished("slow") == kubeflows

    with ThreadPoolExecutor() as pool:
        running = pool.submit(switch_off)
        try:
            wait_for(lambda: running.done() or only_kubeflow_waits(), timeout=90)
            assert not running.done(), running.result()
        finally:
            cluster.delete_pod("old", grace_seconds=0)
        assert running.result().stderr == ""
    assert unfinished("slow") == set()
