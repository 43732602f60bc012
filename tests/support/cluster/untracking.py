"""Taking a Job's finalizer off a pod, as quotagate does."""

from quotagate.kube import resources as kinds
from quotagate.kube.client import Patch
from quotagate.workloads.suspension import untracking


def untrack_as_quotagate(cluster, name):
    cluster.patch(kinds.PODS, name, untracking(cluster.get_pod(name)), kind=Patch.STRATEGIC)
    assert not cluster.get_pod(name)["metadata"].get("finalizers")
