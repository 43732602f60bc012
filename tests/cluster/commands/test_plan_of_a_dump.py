"""`plan` on a dump of the cluster decides as `serve` then does."""

import json

import pytest

from quotagate.kube.resources import ELASTIC_QUOTAS, PODS, QUOTA_POLICIES
from tests.support.cluster.waiting import wait_for
from tests.support.seeded_cluster import NODE_GPUS, SeededCluster

DUMPED = "nodes,namespaces,priorityclasses,elasticquotas,quotapolicies,pods"


def as_submitted(pod):
    metadata = {k: v for k, v in pod["metadata"].items() if k not in ("uid", "creationTimestamp")}
    spec = {k: v for k, v in pod["spec"].items() if k not in ("nodeName", "priority")}
    return {"metadata": metadata, "spec": spec}


def names(rows):
    return {each["pod"].partition("/")[2] for each in rows}


# These have one outcome, whichever of equal nodes the scheduler picks and however old the pods are.
@pytest.mark.parametrize("seed", [3, 14, 44])
def test_serve_starts_evicts_and_holds_the_pods_that_plan_said(cluster, seed):
    made = SeededCluster(seed)
    for name in made.node_names:
        cluster.node(name, gpu=NODE_GPUS)
    cluster.create_all(ELASTIC_QUOTAS, made.quotas)
    cluster.create_all(QUOTA_POLICIES, made.policies)
    cluster.create_all(PODS, list(map(as_submitted, made.running)))
    cluster.wait_running("on", len(made.running))
    cluster.create_all(PODS, list(map(as_submitted, made.waiting)), at_once=1)
    dump = cluster.kubectl("get", DUMPED, "--all-namespaces", "-o", "yaml").stdout
    planned = json.loads(cluster.quotagate("plan", "-", "-o", "json", input=dump).stdout)
    assert planned["start"] and planned["go"] and planned["wait"]

    cluster.serve()
    before = {pod["metadata"]["name"] for pod in made.running}
    running = (before | names(planned["start"])) - names(planned["go"])
    wait_for(lambda: set(cluster.running()), running)
    for each in planned["wait"]:
        cluster.wait_reason(each["pod"].partition("/")[2], each["reason"])
    assert set(cluster.gated()) == names(planned["wait"])
    assert set(cluster.evictions()) == names(planned["go"])
