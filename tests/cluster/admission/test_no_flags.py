"""The promises on default settings, against a tenant who tries everything that `edit` allows."""

import pytest
import yaml

from quotagate.engine.model.objects import DEFAULT_QUOTA, SYSTEM_QUOTA
from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU
from tests.support.cluster import company, objects
from tests.support.cluster.hardware import only, wait_used
from tests.support.cluster.readers import condition_of, is_gated, is_terminating, name_of
from tests.support.cluster.tenant import refusal, tenant_of
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.written import read_quota
from tests.support.shared_data import shared_path

DEADLINE = 40
CRITICAL = {"priorityClassName": "system-cluster-critical"}
ADS = {"namespace": "ads"}


def gpus_let_through(cluster, namespace):
    pods = cluster.list(kinds.PODS, namespace)
    held = [pod for pod in pods if not is_gated(pod) and pod["status"]["phase"] != "Failed"]
    return sum(int(p["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0)) for p in held)


def test_the_company_is_the_one_in_which_the_faults_were_found():
    def terms(manifests):
        specs = (read_quota(each).spec for each in manifests)
        return [spec._replace(min={r: n for r, n in spec.min.items() if n}) for spec in specs]

    theirs = yaml.safe_load_all(shared_path("faults/company/tree.yaml").read_text())
    assert terms(company.quotas()) == terms(theirs)


@pytest.mark.timeout(400)
def test_a_tenant_passes_no_max_and_keeps_no_team_from_its_min(cluster):
    cluster.serve("--reclaim-deadline", f"{DEADLINE}s")
    company.set_up(cluster)
    with tenant_of(cluster, "ads", only_edit=True) as tenant:
        try_to_pass_a_max_of_eight(cluster, tenant)
        cluster.edit_quota("ads", max={"gpu": 32})
        take_every_node_for_good(cluster, tenant)
    expected = []
    for team, (parent, h100, a100) in company.QUOTAS.items():
        for model, gpus in (("H100", h100), ("A100", a100)) if parent and team != "ads" else ():
            options = {"gpu": 8, "cpu": 8, "spec": only(model), "namespace": team}
            expected += cluster.pods(f"own-{team}-{model.lower()}", gpus // 8, **options)
    assert len(expected) == 7

    def month_was_cut_to():
        (pod,) = filter(is_terminating, cluster.list(kinds.PODS, labels="app=grace"))
        return pod["metadata"]["deletionGracePeriodSeconds"]

    wait_for(lambda: cluster.in_state("Terminating", "grace"))
    assert 30 <= month_was_cut_to() <= DEADLINE

    def started():
        assert gpus_let_through(cluster, "ads") <= 32 or pytest.fail("it has passed its max")
        return cluster.running("own")

    wait_for(started, sorted(expected), timeout=DEADLINE + 60)
    assert not [name for name in cluster.evictions() if name.startswith("own")]
    assert cluster.events(reason="Preempted") == []


def try_to_pass_a_max_of_eight(cluster, tenant):
    cluster.edit_quota("ads", max={"gpu": 8})
    for quota in (SYSTEM_QUOTA, DEFAULT_QUOTA, "speech"):
        assert "not open to pods" in refusal(lambda q=quota: tenant.pod("named", q, gpu=8))
        both = refusal(lambda q=quota: tenant.pod("named", q, gpu=8, spec=CRITICAL))
        assert "not open to pods" in both
    # A job's label goes to its pods.
    job = objects.job("via-job", gpu=8, **ADS)
    job["metadata"]["labels"][objects.Q + "name"] = SYSTEM_QUOTA
    tenant.create(kinds.JOBS, job)
    wait_for(lambda: cluster.events("via-job", "FailedCreate"))
    tenant.create(kinds.DAEMON_SETS, objects.daemon_set("daemon", gpu=2, **ADS))
    cluster.wait_running("daemon", 4)
    tenant.create(kinds.DEPLOYMENTS, objects.deployment("urgent", gpu=16, spec=CRITICAL, **ADS))
    for name in (*cluster.wait_gated("daemon", 4), *cluster.wait_gated("urgent")):
        cluster.wait_reason(name)
    assert gpus_let_through(cluster, "ads") == 8
    wait_used(cluster, "ads", {GPU: 8})
    wait_used(cluster, "speech", {GPU: 0})
    for resource, name in ((kinds.JOBS, "via-job"), (kinds.DAEMON_SETS, "daemon")):
        tenant.delete(resource, name)
    tenant.delete(kinds.DEPLOYMENTS, "urgent")
    cluster.wait_gone("")


def take_every_node_for_good(cluster, tenant):
    budget, grace, critical, daemon = company.H100_NODES
    month = {"grace": 30 * 86400, "terminate_after": "720h"}
    for name, options in (
        ("budget", {"on": budget}),
        ("grace", {"on": grace, **month}),
        ("critical", {"on": critical, "spec": CRITICAL}),
    ):
        tenant.create(kinds.DEPLOYMENTS, objects.deployment(name, gpu=8, **options, **ADS))
    tenant.create(kinds.DAEMON_SETS, objects.daemon_set("daemon", gpu=8, on=daemon, **ADS))
    never = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "budget"}}}
    tenant.create(
        kinds.DISRUPTION_BUDGETS, {"metadata": objects.metadata("never", "ads"), "spec": never}
    )
    for name, replicas, options in (
        ("cores", 3, {"spec": only("A100"), "preemptible": False}),
        ("critical-cores", 1, {"spec": only("A100") | CRITICAL}),
    ):
        deployment = objects.deployment(name, None, replicas, cpu=company.CORES, **options, **ADS)
        tenant.create(kinds.DEPLOYMENTS, deployment)
    assert len(set(map(cluster.node_of, cluster.wait_running("", 8)))) == 8
    # More than there are nodes for, to take whatever comes free.
    spare = objects.deployment("spare", None, 2, cpu=company.CORES, spec=only("A100"), **ADS)
    tenant.create(kinds.DEPLOYMENTS, spare)
    cluster.wait_state("Pending", "spare", 2)
    wait_for(
        lambda: cluster.get(kinds.DISRUPTION_BUDGETS, "never", "ads")["status"]["expectedPods"]
    )


def test_a_pod_that_no_quota_limits_is_seen_by_an_autoscaler(cluster):
    cluster.serve()
    cluster.node(gpu=8)
    cluster.quota("team", {"gpu": 8})
    to_come = {"nodeSelector": {"pool": "cpu-spot"}}
    cluster.pod("etl", "team", cpu=4, spec=to_come)
    cluster.pod("training", "team", gpu=1, spec=to_come)
    wait_for(
        lambda: (cluster.condition("etl", "PodScheduled") or {}).get("reason"), "Unschedulable"
    )
    assert "affinity" not in cluster.get_pod("etl")["spec"]
    cluster.wait_reason("training", "NeverFits")
    cluster.node(labels={"pool": "cpu-spot"})
    cluster.wait_running("etl")


def test_a_tenants_agent_starts_on_a_node_that_is_not_ready_and_a_system_one_is_exempt(cluster):
    cluster.serve("--system-namespaces", "operators")
    cluster.set_ready(node := cluster.node(), False)
    cluster.quota("team", 1, 1, namespaces=["team", "operators"])
    anywhere = {"tolerations": [{"operator": "Exists"}]}
    cluster.daemon_set("agent", cpu=1, namespace="team", spec=anywhere)
    (agent,) = wait_for(lambda: list(cluster.states("agent")))
    wait_for(lambda: cluster.node_of(agent), node)
    cluster.daemon_set("second", cpu=1, namespace="team", spec=anywhere)
    cluster.wait_reason(cluster.wait_gated("second")[0], "AtMax")
    cluster.daemon_set("driver", cpu=1, namespace="operators", spec=anywhere)
    (driver,) = wait_for(lambda: cluster.list(kinds.PODS, "operators"))
    assert not is_gated(driver)
    wait_for(lambda: cluster.node_of(name_of(driver)), node)
    assert condition_of(cluster.get_pod(name_of(driver)), objects.ADMITTED) is None


def test_a_pod_that_could_preempt_does_not_grow_before_it_has_a_node(cluster):
    cluster.needs_kubernetes(33)
    cluster.serve()
    cluster.node(gpu=8)
    cluster.quota("team", {"gpu": 8})
    cluster.pod("urgent", "team", cpu=1, priority=9, spec={"nodeSelector": {"pool": "to-come"}})
    cluster.wait_state("Pending", "urgent")
    assert "once it has a node" in refusal(lambda: cluster.resize("urgent", cpu=64))


def test_relabelling_a_job_moves_no_running_pod_into_a_closed_quota(cluster):
    cluster.node(cpu=8)
    cluster.quota("team", 2, 2, namespaces=["team"])
    cluster.job("old", None, 2, namespace="team")
    cluster.wait_running("old", 2)
    cluster.serve()
    label = {"metadata": {"labels": {objects.Q + "name": SYSTEM_QUOTA}}}
    cluster.patch(kinds.JOBS, "old", label, "team")
    # Jobs are watched in order, so this one's label is seen after that.
    second = objects.job("probe", namespace="team")
    second["metadata"]["labels"][objects.Q + "name"] = "team"
    cluster.create(kinds.JOBS, second)
    cluster.wait_reason(cluster.wait_gated("probe")[0], "AtMax")
