"""A request that `serve` is refused affects only what needs it, and is reported."""

import math
import re

import pytest

from quotagate.kube import resources as kinds
from quotagate.workloads import keys
from tests.support.cluster.untracking import untrack_as_quotagate
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.claimed import device_class, from_template, resource_slice, template

_RELATED = {each.kind: each for each in kinds.RELATED}


def mounting(claim):
    return {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]}


@pytest.mark.parametrize("query", ["", "watch=true"], ids=["list", "watch"])
def test_volumes_that_cannot_be_read_are_left_to_the_scheduler(cluster, proxy, query):
    cluster.node()
    proxy.fail(403, "GET", re.compile(f"/persistentvolume.*{query}"), times=math.inf)
    serve = cluster.serve("--no-fast-path", kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 4)
    cluster.pod("mounts", "a", spec=mounting("data"))
    wait_for(lambda: cluster.gated("mounts"), [])
    cluster.pod("plain", "a")
    cluster.wait_running("plain")
    assert "cannot follow persistentvolumeclaims" in serve.process.output()
    assert serve.metric("quotagate_watch_current", resource="persistentvolumeclaims") == 0

    proxy.heal()
    wait_for(lambda: serve.metric("quotagate_watch_current", resource="persistentvolumeclaims"))
    cluster.pod("later", "a", spec=mounting("absent"))
    cluster.wait_reason("later", saying="PersistentVolumeClaim absent does not exist")


def test_only_pods_with_claims_wait_while_devices_cannot_be_listed(cluster, proxy):
    cluster.needs_kubernetes(34)
    for each in (device_class(), resource_slice(cluster.node(), 8), template("two", 2)):
        cluster.create(_RELATED[each["kind"]], each)
    proxy.fail(403, "GET", "/apis/resource.k8s.io/v1/", times=math.inf)
    cluster.serve("--no-fast-path", kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 4)
    cluster.pod("claims", "a", spec=from_template("two"))
    cluster.pod("plain", "a")
    cluster.wait_running("plain")
    cluster.wait_reason("claims", "Vetoed", saying="may not list and watch DeviceClass")
    proxy.heal()
    cluster.wait_running("claims")


def test_a_finalizer_that_cannot_be_put_back_is_logged_once_and_retried(cluster, proxy):
    cluster.node()
    serve = cluster.serve(kubeconfig=proxy.kubeconfig)
    cluster.quota("a", 4)
    cluster.job("j", "a", 1)
    (pod,) = cluster.wait_running("j")
    proxy.fail(403, "PATCH", f"/pods/{pod}", times=3)
    untrack_as_quotagate(cluster, pod)
    wait_for(lambda: cluster.get_pod(pod)["metadata"].get("finalizers"), [keys.JOB_TRACKING])
    assert serve.process.output().count("cannot put back the finalizer") == 1


def test_uninstall_fails_if_it_may_not_put_back_a_finalizer_and_mends_the_other_pods(
    cluster, proxy
):
    cluster.node()
    cluster.job("j", None, 2)
    refused, other = sorted(cluster.wait_running("j", 2))
    for pod in (refused, other):
        untrack_as_quotagate(cluster, pod)
    proxy.fail(403, "PATCH", f"/pods/{refused}")
    done = cluster.quotagate("uninstall", "--yes", kubeconfig=proxy.kubeconfig, check=False)
    assert done.returncode == 2
    assert "403" in done.stderr
    assert cluster.get_pod(other)["metadata"]["finalizers"] == [keys.JOB_TRACKING]
    cluster.quotagate("uninstall", "--yes", kubeconfig=proxy.kubeconfig)
    assert cluster.get_pod(refused)["metadata"]["finalizers"] == [keys.JOB_TRACKING]
