"""Examples are applied unchanged, with kubectl."""

from quotagate.kube import resources as kinds
from tests.support.cluster.objects import ALLOWED, Q
from tests.support.cluster.operators import assert_unharmed
from tests.support.cluster.sharing import served_with
from tests.support.cluster.waiting import wait_for
from tests.support.shared_data import shared_path
from tests.test_examples import EXAMPLES

served, cluster = served_with()

GPU = "nvidia.com/gpu"


def apply(cluster, path, *namespaces):
    for name in namespaces:
        cluster.namespace(name)
    assert cluster.kubectl("apply", "-f", path).stderr == ""


def apply_pools(cluster, path, *roots):
    """The teams may be refused the first time, when their roots do not exist yet."""
    cluster.kubectl("apply", "-f", path, check=False)
    for root in roots:
        wait_for(lambda root=root: cluster.get_quota(root))
    apply(cluster, path)


def wait_used(cluster, quota, resource, amount):
    wait_for(lambda: cluster.used(quota).get(resource), amount)


def test_the_gang_job_runs_in_the_lab_and_outlives_its_reclaim(cluster):
    cluster.nodes(2, cpu=32, gpu=4)
    apply(cluster, EXAMPLES / "lab/quotas.yaml")
    apply(cluster, EXAMPLES / "gang-job.yaml")
    workers = cluster.wait_running("pretrain", 4)
    cluster.pod("grip", namespace="arms", gpu=1)
    cluster.wait_running("grip")
    wait_used(cluster, "robotics", GPU, "1")
    for worker in workers:
        cluster.wait_gone(worker)
    cluster.wait_gated("pretrain", 4)
    assert_unharmed(cluster)


def test_the_node_pool_is_divided_by_weight(cluster):
    cluster.node(cpu=32)
    spot = cluster.node(cpu=32, labels={"example.com/pool": "spot"})
    apply_pools(cluster, EXAMPLES / "node-pool.yaml", "spot")
    for team in ("fuzzing", "nightly"):
        cluster.deployment(team, team, 4, cpu=6)
    pods = cluster.wait_running("nightly", 3) + cluster.wait_running("fuzzing", 1)
    assert set(map(cluster.node_of, pods)) == {spot}


def company(cluster):
    path = shared_path("examples/company-tree.yaml")
    cluster.nodes(2, cpu=48, memory="192Gi", gpu=8)
    apply(cluster, path, "quotas", "vision")


def test_the_shared_company_tree(cluster):
    company(cluster)
    for namespace in ("vision", "speech-train", "speech-eval"):
        cluster.pods(namespace, 6, namespace=namespace, cpu=8)
    # 64 are left by storefront, which keeps its min. The 16 above the mins are split evenly.
    for quota, runtime in (("vision", "40"), ("speech", "24"), ("storefront", "32")):
        wait_for(lambda quota=quota: cluster.amounts(quota, "runtime").get("cpu"), runtime)
        wait_used(cluster, quota, "cpu", "0" if quota == "storefront" else runtime)
    cluster.pod("report", "reporting", gpu=4, namespace="quotas")
    cluster.pod("till", namespace="storefront", cpu=32)
    wait_used(cluster, "reporting", GPU, "4")
    wait_used(cluster, "storefront", "cpu", "32")
    lower = '{"spec": {"min": {"cpu": 8}, "max": {"cpu": 8}}}'
    patch = ("-n", "quotas", "patch", "eq", "storefront", "--type=merge", "-p", lower)
    assert "max-below-used" in cluster.kubectl(*patch, check=False).stderr


def test_the_shared_gangs(cluster):
    company(cluster)
    # It is stored in one namespace and named from another, which takes an admin's word.
    cluster.edit_quota("reporting", annotations={ALLOWED: '["finance"]'})
    apply(cluster, shared_path("examples/gang.yaml"), "finance")
    pods = cluster.wait_running("detector", 4) + cluster.wait_running("month-end", 3)
    assert {cluster.get_pod(name)["spec"]["schedulerName"] for name in pods} == {
        "default-scheduler"
    }
    wait_used(cluster, "vision", GPU, "8")
    wait_for(lambda: cluster.amounts("reporting", "non-preemptible-used").get("cpu"), "7500m")
    wait_for(lambda: cluster.named(kinds.POD_GROUPS, "detector")["status"]["phase"], "Running")


def test_the_shared_pools(cluster):
    path = shared_path("examples/two-pools.yaml")
    size, pool = {"cpu": 32, "memory": "128Gi"}, "example.com/pool"
    general = cluster.nodes(2, labels={pool: "general"}, **size)
    gpu = [cluster.node(labels={pool: f"gpu-{side}"}, gpu=8, **size) for side in ("east", "west")]
    cluster.namespace("quotas")
    apply_pools(cluster, path, "general-root", "gpu-root")
    assert cluster.get_quota("general-root")["spec"]["min"]["cpu"] == "57600m"
    assert cluster.get_quota("gpu-root")["spec"]["min"][GPU] == "16"
    assert cluster.get_quota("builds")["metadata"]["labels"][Q + "tree-id"].isdigit()
    assert cluster.get_quota("training")["metadata"]["labels"][Q + "tree-id"] == "gpu-pool"
    cluster.pods("build", 8, namespace="ci", cpu=8)
    cluster.pods("train", 4, namespace="training", cpu=1)
    assert set(map(cluster.node_of, cluster.wait_running("build", 7))) == set(general)
    assert set(map(cluster.node_of, cluster.wait_running("train", 4))) <= set(gpu)


def test_the_shared_upstream_quotas_through_import(cluster):
    imported = cluster.quotagate("import", shared_path("examples/upstream-quota.yaml")).stdout
    cluster.node(cpu=200)
    for name in ("genomics", "climate"):
        cluster.namespace(name)
    cluster.kubectl("apply", "-f", "-", input=imported)
    cluster.pods("genomics", 6, namespace="genomics", cpu=8)
    cluster.wait_running("genomics", 5)
    cluster.pods("climate", 3, namespace="climate", cpu=8)
    cluster.wait_running("climate", 2)
    cluster.wait_running("genomics", 3)
