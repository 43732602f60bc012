"""Which pods a job can spare, whether it can be suspended, and when it may be resumed."""

import pytest

from quotagate.workloads import keys
from quotagate.workloads.failure_policy import read_failure_policy
from quotagate.workloads.fields import Tree
from quotagate.workloads.kinds.table import Kinds
from quotagate.workloads.model import FailurePolicy, Resume
from quotagate.workloads.resumption import Countdown, Remains
from tests.support.cluster.objects import metadata
from tests.support.manifests import owners
from tests.support.manifests.owners import failure_policy, job, owned, owner, ray_job, training_job
from tests.support.owners import owner_from
from tests.workloads.expanding import ELASTIC, pods_of, spark
from tests.workloads.watching import READER, Watch, pod, stored

DISRUPTION = "DisruptionTarget"
SHUTS_DOWN = {"shutdownAfterJobFinishes": True}
LEAST = {"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}}
WITH_MASTER, WORKERS = {"Master": 1, "Worker": 3}, {"Worker": 4}
TORCHRUN = owners.running("python", "-m", "torch.distributed.run", "train.py")


@pytest.mark.parametrize(
    ("kind", "counts", "options", "spares"),
    [
        ("PyTorchJob", WITH_MASTER, {"spec": ELASTIC}, True),
        ("PyTorchJob", WITH_MASTER, {"spec": ELASTIC, "policy": "Never"}, False),
        ("PyTorchJob", WITH_MASTER, {"spec": ELASTIC, "policy": "ExitCode"}, False),
        ("PyTorchJob", WITH_MASTER, {"spec": ELASTIC | {"runPolicy": {"backoffLimit": 0}}}, False),
        ("PyTorchJob", WORKERS, {"spec": ELASTIC, "pod": TORCHRUN}, True),
        ("PyTorchJob", WORKERS, {"spec": ELASTIC, "pod": owners.running("sh", "run.sh")}, False),
        ("PaddleJob", WORKERS, {"spec": LEAST}, True),
        ("JAXJob", WORKERS, {"spec": LEAST}, False),
        ("JAXJob", WORKERS, {"spec": LEAST, "policy": "OnFailure"}, True),
        ("TFJob", WORKERS, {"spec": LEAST, "policy": "OnFailure"}, False),
        ("TFJob", WORKERS, {"spec": LEAST | {"enableDynamicWorker": True}}, True),
        ("XGBoostJob", WITH_MASTER, {"spec": LEAST, "policy": "OnFailure"}, False),
    ],
)
def test_a_training_job_spares_workers_only_if_it_survives_that(kind, counts, options, spares):
    pods = pods_of(training_job(kind, "x", counts, **options))
    assert [each.leader for each in pods] == [True, *[not spares] * 3]
    assert not any(each.fragile for each in pods)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([("FailJob", "NotIn", 42)], FailurePolicy(0)),
        ([("FailJob", "In", 137), ("Ignore", DISRUPTION)], FailurePolicy(0)),
        ([("Count", "In", 7), ("FailJob", DISRUPTION)], FailurePolicy(1)),
        ([("Ignore", DISRUPTION), ("FailJob", "NotIn", 42)], FailurePolicy(needs_condition=True)),
        ([("FailJob", "In", 42), ("Ignore", DISRUPTION)], FailurePolicy()),
        ([("Ignore", "In", 1, 137, 143), ("FailJob", "NotIn", 42)], FailurePolicy()),
        ([("Ignore", "In", 143), ("FailJob", "NotIn", 42)], FailurePolicy(1)),
        ([("FailJob", "ConfigIssue"), ("FailIndex", "NotIn", 42)], FailurePolicy()),
    ],
)
def test_the_first_rule_that_matches_a_stopped_pod_decides(rules, expected):
    assert read_failure_policy(Tree(failure_policy(*rules))) == expected


def with_one_role_pinned():
    manifest = training_job("TFJob", "x", {"Chief": 1, "Worker": 1})
    manifest["spec"]["tfReplicaSpecs"]["Chief"]["template"] = owners.template(preemptible=False)
    return manifest


FAILS = {"spec": failure_policy(("FailJob", "NotIn", 42))}
FRAGILE = {
    "Job": (job("x", 1), []),
    "Job with a FailJob rule": (job("x", 1, **FAILS), ["x-0"]),
    "Job with a deadline": (job("x", 1, spec={"activeDeadlineSeconds": 60}), ["x-0"]),
    "JobSet with one such Job": (
        owners.job_set("x", owners.replicated_job("a", 1), owners.replicated_job("b", 1, **FAILS)),
        ["x-b-0"],
    ),
    "RayJob": (ray_job("x", SHUTS_DOWN), []),
    "RayJob that keeps its cluster": (ray_job("x"), ["x-head-0"]),
    "RayJob that has finished": (ray_job("x") | {"status": {"jobDeploymentStatus": "Failed"}}, []),
    "interactive RayJob": (
        ray_job("x", SHUTS_DOWN | {"submissionMode": "InteractiveMode"}),
        ["x-head-0"],
    ),
    "RayJob with a deadline": (
        ray_job("x", SHUTS_DOWN | {"preRunningDeadlineSeconds": 60}, workers=0),
        ["x-head-0", "x-submitter-0"],
    ),
    "DaskJob": (owners.dask_job("x", 2), ["x-runner-0", "x-scheduler-0"]),
    "SparkApplication": (spark(), []),
    "SparkApplication whose CRD drops suspend": (
        spark() | {"metadata": metadata("x", annotations={"quotagate.io/cannot-suspend": "why"})},
        ["x-driver-0"],
    ),
    "TFJob whose chief is not preemptible": (with_one_role_pinned(), ["x-chief-0", "x-worker-0"]),
    "LeaderWorkerSet": (owners.leader_worker_set("x", 1, 2, "LeaderReady", {}), []),
}


@pytest.mark.parametrize("case", FRAGILE)
def test_a_pod_is_fragile_if_no_way_to_take_it_is_safe(case):
    manifest, expected = FRAGILE[case]
    assert [each.name for each in pods_of(manifest) if each.fragile] == expected


def told(*manifests):
    """By fragile pod, the jobs that hear of it."""
    watch = Watch().show(*manifests)
    found = {uid: watch.workloads.hazards_of(uid) for uid, p in watch.pods.items() if p.fragile}
    assert {risk.hazards for risk in watch.workloads.at_risk} == set(found.values())
    return {uid: [each.job.name for each in hazards] for uid, hazards in found.items()}


def test_the_pods_of_workflows_and_clients_are_fragile_and_a_bare_pod_is_not():
    workflow = stored(owner("argoproj.io/v1alpha1", "Workflow", "flow", {}))
    driver = pod("driver", labels=owners.spark_labels("app", "driver"))
    assert told(
        pod("bare"),
        workflow,
        pod("step", parent=workflow),
        pod("task", labels={keys.AIRFLOW_OPERATOR: "True"}),
        driver,
        pod("executor", parent=driver, labels=owners.spark_labels("app", "executor")),
    ) == {"step": ["flow"], "task": ["task"], "driver": ["driver"]}


def test_a_job_in_an_app_wrapper_is_fragile():
    wrapper = stored(owner("workload.codeflare.dev/v1beta2", "AppWrapper", "wrapper", {}))
    inner = stored(owned(job("inner", 1), wrapper))
    assert told(wrapper, inner, pod("p", parent=inner)) == {"p": ["wrapper"]}


def test_a_ray_cluster_is_fragile_while_a_job_runs_on_it():
    cluster = stored(owners.ray_cluster("shared", owners.ray_spec(0, 0)))
    head = pod("head", parent=cluster, labels={keys.RAY_NODE_TYPE: "head"})
    spec = SHUTS_DOWN | {"clusterSelector": {keys.RAY_CLUSTER: "shared"}}
    guest = stored(owner("ray.io/v1", "RayJob", "guest", spec))
    assert not owner_from(guest, READER).may_suspend
    assert told(cluster, head) == {}
    assert told(cluster, head, guest) == told(guest, head, cluster) == {"head": ["guest"]}
    assert told(cluster, head, guest, guest | {"status": {"jobDeploymentStatus": "Complete"}}) == {}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_the_pod_that_clears_redis_waits_for_no_gang_and_no_deleted_owner(is_deleted):
    top = stored(ray_job("top", SHUTS_DOWN))
    cluster = stored(owned(owners.ray_cluster("cluster", owners.ray_spec(2, 2)), top))
    cleaner = stored(owned(job("cleaner", 1), cluster))
    member = pod("p", parent=cleaner, labels={keys.RAY_NODE_TYPE: "redis-cleanup"})
    joined = Watch().show(*([] if is_deleted else [top]), cluster, cleaner, member).pods["p"]
    assert (joined.gang, joined.veto) == (None, None)


def test_dasks_pods_find_their_job_through_their_deployments():
    top = stored(owners.dask_job("etl", 1, quota="a"))
    cluster = stored(owned(owners.dask_cluster("etl", 1), top))
    replica_set = stored(owner("apps/v1", "ReplicaSet", "etl-worker-abc", {}))
    labels = {keys.DASK_CLUSTER: "etl", keys.DASK_COMPONENT: "worker"}
    pods = (pod("worker", parent=replica_set, labels=labels), pod("bare", labels=labels))
    worker, bare = Watch().show(*pods, top, cluster).pods.values()
    assert (worker.gang, worker.quota, worker.leader) == ("DaskJob/etl", "a", False)
    assert (bare.gang, bare.veto) == (None, None)


def test_only_an_owner_that_goes_on_makes_its_pods_again():
    def groups(manifest, **more):
        return owner_from(manifest | more, READER).restartable_groups

    failing = {"conditions": [{"type": "FailureTarget", "status": "True"}]}
    assert groups(job("x", 2)) == 1
    assert groups(job("x", 2), status=failing) == groups(job("x", 2, spec={"suspend": True})) == 0
    lws = owners.leader_worker_set("x", 2, 1, "LeaderReady", {})
    assert [each.restarted_by[1] for each in pods_of(lws)] == [*range(groups(lws))] == [0, 1]


def test_a_training_job_is_resumed_only_once_its_pods_have_gone_however_long_that_takes():
    stopping = Remains(live=False, stopping=True, halted=True, ended=False)
    gone = stopping._replace(stopping=False)
    careful = {k.resource.kind for k in Kinds() if k.resume is Resume.ONCE_GONE_AND_REPORTED}
    assert careful == {"PyTorchJob", "TFJob", "XGBoostJob", "PaddleJob", "JAXJob", "MPIJob"}
    assert Countdown(Resume.ONCE_PODS_ARE_STOPPING, 0).is_over(stopping, 0)
    countdown = Countdown(Resume.ONCE_GONE_AND_REPORTED, 0)
    assert not countdown.is_over(stopping, 86400)
    assert not countdown.is_over(stopping._replace(live=True), 86400)
    # Its operator may not have seen them go yet, or may be behind altogether.
    assert not countdown.is_over(gone, 86400.5)
    assert not countdown.is_over(gone._replace(halted=False), 86410)
    assert countdown.is_over(gone, 86402)
