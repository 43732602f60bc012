"""The real helm installs the chart. No container runs here, so we run what its pods would."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from quotagate.sandbox.nodes import GPU
from tests.support.chart import CHART, HOME, only, rendered
from tests.support.cluster import objects, reset
from tests.support.cluster.chart_replica import as_its_account, run_replica
from tests.support.cluster.objects import Q
from tests.support.cluster.readers import name_of
from tests.support.cluster.routes import LET_IN, status
from tests.support.cluster.waiting import wait_for

EVERY_KIND = (
    *reset.ADMISSION,
    *reset.STORED_BY_SERVE,
    *(reset.ROLES, reset.ROLE_BINDINGS, reset.CLUSTER_ROLES, reset.CLUSTER_ROLE_BINDINGS),
    *(kinds.SERVICE_ACCOUNTS, kinds.SERVICES, kinds.DISRUPTION_BUDGETS, kinds.PRIORITY_CLASSES),
    *(kinds.DEPLOYMENTS, kinds.REPLICA_SETS, kinds.JOBS, kinds.PODS, kinds.NAMESPACES),
)


def install(cluster, verb="install", check=True, **values):
    release = (verb, "quotagate", CHART, "--namespace", HOME, "--values=-")
    return cluster.helm(*release, input=values, check=check)


def uninstall(cluster):
    with ThreadPoolExecutor() as pool:
        removal = pool.submit(cluster.helm, "uninstall", "quotagate", "--namespace", HOME)
        [hook] = cluster.wait_running("quotagate-uninstall")
        arguments = cluster.get_pod(hook)["spec"]["containers"][0]["args"]
        done = cluster.quotagate(*arguments, kubeconfig=as_its_account(cluster), check=False)
        cluster.finish(hook)
        removal.result()
    assert done.returncode == 0, done.stderr


def inventory(cluster):
    return {(kind.kind, name_of(each)) for kind in EVERY_KIND for each in cluster.list(kind)}


def complaints(replica):
    lines = map(json.loads, replica.logs().splitlines())
    return [line["message"] for line in lines if line["level"] not in ("debug", "info")]


def test_the_replicas_are_restricted_spread_over_nodes_and_protected(cluster):
    cluster.namespace(HOME, {"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.node(cpu=1000)
    cluster.node(cpu=1, memory="1Gi")
    install(cluster)
    first, second = cluster.wait_running("quotagate", 2)
    assert cluster.node_of(first) != cluster.node_of(second)
    assert cluster.get_pod(first)["spec"]["priority"] == 1_000_000_000

    def evict(name):
        uid = cluster.get_pod(name)["metadata"]["uid"]
        cluster.api.run(cluster.api.client.evict(name, HOME, uid))

    for node in cluster.list(kinds.NODES):
        cluster.cordon(name_of(node))
    budget = (kinds.DISRUPTION_BUDGETS, "quotagate", HOME)
    wait_for(lambda: cluster.get(*budget)["status"]["disruptionsAllowed"], 1)
    evict(first)
    with pytest.raises(ApiError, match="disruption budget"):
        evict(second)


def test_the_charts_rights_are_enough_for_all_that_serve_does(cluster):
    cluster.remove_crds()
    cluster.node(gpu=4)
    settings = {"usage-interval": "1s", "certificate-lifetime": "15s", "recount-interval": "2s"}
    install(cluster, settings=settings | {"cap-default-quota": True, "trust-loopback": False})
    serve = run_replica(cluster)

    cluster.quota("a", {"gpu": 2})
    cluster.quota("b", {"gpu": 2})
    cluster.pods("b", 4, "b", gpu=1)
    cluster.wait_running("b", 4)
    cluster.pod_group("gang", 2)
    cluster.pods("a", 2, "a", gpu=1, gang="gang")
    cluster.wait_running("a", 2)
    assert len(cluster.evictions()) == 2
    wait_for(lambda: cluster.events(reason="MadeRoom"))
    wait_for(lambda: cluster.get(kinds.POD_GROUPS, "gang").get("status", {}).get("running"), 2)
    wait_for(lambda: cluster.used("b"), {GPU: "2"})
    cluster.pod("waits", "b", gpu=3)
    cluster.wait_reason("waits")

    pooled = cluster.node(cpu=10, labels={"pool": "x"})
    spec = {"quotaName": "x", "nodeSelector": {"matchLabels": {"pool": "x"}}}
    spec["quotaLabels"] = {Q + "is-parent": "true"}
    metadata = objects.metadata("x", annotations={Q + "resource-keys": '["cpu"]'})
    cluster.create(kinds.QUOTA_PROFILES, {"metadata": metadata, "spec": spec})
    wait_for(lambda: cluster.get_quota("x")["spec"]["min"], {"cpu": "10"})
    cluster.quota("c", 1, 10, parent="x")
    cluster.pod("c", "c")
    assert cluster.node_of(cluster.wait_running("c")[0]) == pooled

    wait_for(lambda: GPU in cluster.quotagate("usage", "-o", "json", check=False).stdout)
    wait_for(lambda: cluster.get(kinds.CONFIG_MAPS, "quotagate-my-usage"))
    assert status(serve, token=cluster.plane.api.token) == LET_IN
    wait_for(lambda: "new certificate" in serve.logs())
    assert_alerts_use_what_is_emitted(serve)
    assert serve.stop() == 0
    assert complaints(serve) == []
    assert [write for write in cluster.writes() if write.code == 403] == []


def assert_alerts_use_what_is_emitted(serve):
    emitted = set()
    for family in text_string_to_metric_families(serve.get("/metrics")):
        emitted |= {sample.name for sample in family.samples}
        emitted |= {f"{family.name}_total"} if family.type == "counter" else {family.name}
    alerts = only("PrometheusRule", rendered(alerts={"enabled": True}))["spec"]["groups"][0]
    for alert in alerts["rules"]:
        used = set(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b", alert["expr"])) - {"histogram_quantile"}
        assert used and used <= emitted, alert


def test_removal_leaves_only_the_quotas_and_a_second_install_works(cluster):
    cluster.namespace(HOME, {"pod-security.kubernetes.io/enforce": "restricted"})
    cluster.node()
    cluster.quota("a", 1, 1)
    before = inventory(cluster)
    install(cluster, uninstall={"deleteUsage": True})
    old = run_replica(cluster)
    cluster.pods("a", 2, "a", at_once=1)
    cluster.wait_reason("a-1")
    shadow = install(cluster, "upgrade", check=False, settings={"shadow": True})
    assert "run `quotagate uninstall --yes` first" in shadow.stderr

    # The replica is still alive, as it would be through its grace period.
    uninstall(cluster)
    cluster.wait_running("a", 2)
    wait_for(lambda: inventory(cluster) - before, {("Pod", "a-0"), ("Pod", "a-1")})
    assert cluster.get_quota("a")
    old.kill()

    install(cluster)
    run_replica(cluster)
    cluster.pod("again", "a")
    cluster.wait_reason("again")
