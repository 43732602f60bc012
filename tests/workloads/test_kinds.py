"""Each kind's manifest, expanded into pods and joined as a plan does it."""

import copy
import random

import pytest

from quotagate.common.errors import InputError
from quotagate.engine.model.objects import Topology
from quotagate.settings import decisions
from quotagate.settings.build import build_reader
from quotagate.settings.model import resolve
from quotagate.workloads import keys
from quotagate.workloads.expansion import expand
from quotagate.workloads.groups import read_group, read_layers
from quotagate.workloads.kinds.custom import parse_rows
from tests.support.manifests import owners
from tests.support.manifests.owners import (
    job,
    job_set,
    owner,
    pytorch_job,
    replicated_job,
    template,
)
from tests.support.owners import owner_from
from tests.workloads.expanding import ELASTIC, ROW, pods_of, spark

GANG = "quotagate.io/gang"


def outline(pods):
    """By gang: each role's minimum, with a ~ if it is staged. Then the leaders."""
    gangs = {
        pod.gang: " ".join(f"{r.name}={r.minimum}{'~' * r.staged}" for r in pod.gang_spec.roles)
        for pod in pods
        if pod.gang
    }
    return len(pods), gangs, [pod.name for pod in pods if pod.leader]


def mpi_job(**spec):
    specs = {
        "Launcher": {"template": template()},
        "Worker": {"replicas": 2, "template": template()},
    }
    return owner("kubeflow.org/v2beta1", "MPIJob", "x", {"mpiReplicaSpecs": specs} | spec)


def stateful_set(**metadata):
    return owner("apps/v1", "StatefulSet", "x", {"replicas": 2, "template": template()}, **metadata)


CASES = {
    "independent Job": (job("x", 3), 3, {}, []),
    "distributed Job": (job("x", 3, distributed=True), 3, {"Job/x": "=3"}, []),
    "Job in waves": (job("x", 2, distributed=True, spec={"completions": 4}), 2, {}, []),
    "Job told yes": (job("x", 3, annotations={GANG: "true"}), 3, {"Job/x": "=3"}, []),
    "Job told no": (job("x", 3, distributed=True, annotations={GANG: "false"}), 3, {}, []),
    "Job with minCount": (
        job("x", 3, spec={"scheduling": {"schedulingPolicy": {"gang": {"minCount": 2}}}}),
        *(3, {"Job/x": "=2"}, []),
    ),
    "Job for Volcano": (
        job("x", 3, annotations={keys.VOLCANO_MIN_MEMBER: "2"}),
        *(3, {"Job/x": "=2"}, []),
    ),
    "StatefulSet": (stateful_set(), 2, {}, []),
    "StatefulSet told yes": (
        stateful_set(annotations={GANG: "true"}),
        *(2, {"StatefulSet/x": "=2~"}, []),
    ),
    "JobSet": (job_set("x", replicated_job("w", 2, replicas=3)), 6, {"JobSet/x": "w=6"}, []),
    "JobSet in order": (
        job_set(
            "x",
            *(replicated_job("a", 1), replicated_job("b", 2)),
            spec={"startupPolicy": {"startupPolicyOrder": "InOrder"}},
        ),
        *(3, {"JobSet/x": "a=1 b=2~"}, []),
    ),
    "JobSet in phases": (
        job_set(
            "x",
            replicated_job("data", 1),
            replicated_job("node", 2, depends_on={"data": "Complete"}),
            replicated_job("launcher", 1, depends_on={"node": "Ready"}),
        ),
        4,
        {"JobSet/x": "data=1", "JobSet/x/after-data": "node=2 launcher=1~"},
        ["x-launcher-0"],
    ),
    "JobSet with exclusive placement": (
        job_set("x", replicated_job("w", 2), annotations={keys.JOBSET_EXCLUSIVE: "rack"}),
        *(2, {"JobSet/x": "w=2~"}, []),
    ),
    "TrainJob": (
        owner("trainer.kubeflow.org/v1alpha1", "TrainJob", "x", {"trainer": {"numNodes": 4}}),
        *(4, {"TrainJob/x": "node=4"}, []),
    ),
    "PyTorchJob": (pytorch_job("x", 3), 4, {"PyTorchJob/x": "master=1 worker=3"}, ["x-master-0"]),
    "elastic PyTorchJob": (
        pytorch_job("x", 4, master=False, spec=ELASTIC, pod=owners.running("torchrun")),
        *(4, {"PyTorchJob/x": "worker=2"}, ["x-worker-0"]),
    ),
    "PyTorchJob with minAvailable": (
        pytorch_job("x", 3, spec={"runPolicy": {"schedulingPolicy": {"minAvailable": 2}}}),
        *(4, {"PyTorchJob/x": "master=1 worker=1"}, ["x-master-0"]),
    ),
    "MPIJob": (
        mpi_job(launcherCreationPolicy="WaitForWorkersReady"),
        *(3, {"MPIJob/x": "launcher=1~ worker=2"}, ["x-launcher-0", "x-worker-0", "x-worker-1"]),
    ),
    "RayCluster": (
        owners.ray_cluster("x", owners.ray_spec(5, 2, autoscaled=True)),
        *(6, {"RayCluster/x": "head=1 worker-small=2"}, ["x-head-0"]),
    ),
    "RayCluster of several hosts": (
        owners.ray_cluster("x", owners.ray_spec(2, 1, hosts=2)),
        *(5, {"RayCluster/x": "head=1 worker-small=4"}, ["x-head-0"]),
    ),
    "RayJob": (
        owner("ray.io/v1", "RayJob", "x", {"rayClusterSpec": owners.ray_spec(2, 0)}),
        *(4, {"RayJob/x": "head=1 worker-small=2 submitter=1~"}, ["x-head-0", "x-submitter-0"]),
    ),
    "LeaderWorkerSet": (
        owners.leader_worker_set("x", 2, 3, "LeaderReady", {}),
        6,
        {f"LeaderWorkerSet/x-{n}": "leader=1 worker=2~" for n in (0, 1)},
        ["x-0-leader-0", "x-1-leader-0"],
    ),
    "SparkApplication": (
        spark(),
        4,
        {"SparkApplication/x": "driver=1 executor=1~"},
        ["x-driver-0"],
    ),
    "DaskCluster": (
        owners.dask_cluster("x", 2),
        *(3, {"DaskCluster/x": "scheduler=1"}, ["x-scheduler-0"]),
    ),
    "DaskJob": (
        owners.dask_job("x", 2),
        *(4, {"DaskJob/x": "runner=1 scheduler=1"}, ["x-runner-0", "x-scheduler-0"]),
    ),
    "Job for KAI": (job("x", 3, annotations={keys.KAI_MIN_MEMBER: "2"}), 3, {"Job/x": "=2"}, []),
    "an admin's kind": (
        owner("example.com/v1", "Trainer", "x", {"size": 3, "pod": template()}),
        *(4, {"Trainer/x": "chief=1 rest=2"}, ["x-chief-0"]),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_has_its_gang_and_its_leaders(case):
    manifest, *expected = CASES[case]
    assert outline(pods_of(manifest)) == tuple(expected)


def test_without_inference_only_what_is_declared_is_a_gang():
    gangs = {
        case for case, (m, *_) in CASES.items() if outline(pods_of(m, **{"infer-gangs": "off"}))[1]
    }
    told = {"Job told yes", "StatefulSet told yes"}
    assert gangs == told | {"Job with minCount", "Job for Volcano", "Job for KAI"}


def test_an_elastic_workload_of_fixed_size_starts_only_if_all_of_it_fits():
    needed = pods_of(spark())[0].gang_spec.min_resources
    assert needed == {"cpu": 7000, "memory": (1024 + 384 + 3 * (4096 + 409)) * 2**20}
    fixed, scaled = (owners.ray_spec(5, 2, autoscaled=on) for on in (False, True))
    assert pods_of(owners.ray_cluster("x", fixed))[0].gang_spec.min_resources == {"cpu": 6000}
    assert pods_of(owners.ray_cluster("x", scaled))[0].gang_spec.min_resources == {}


@pytest.mark.parametrize(
    ("key", "value", "required"),
    [
        ("quotagate.io/topology", "example.com/rack", True),
        ("quotagate.io/preferred-topology", "example.com/rack", False),
        (keys.KUEUE_TOPOLOGY, "example.com/rack", True),
        (keys.KUEUE_PREFERRED_TOPOLOGY, "example.com/rack", False),
        (
            keys.KOORDINATOR_TOPOLOGY,
            '{"gatherStrategy": [{"layer": "rackLayer", "strategy": "MustGather"}]}',
            True,
        ),
    ],
)
def test_a_topology_on_the_owner_is_for_all_pods_and_on_a_template_for_that_role(
    key, value, required
):
    layer = {"topologyLayer": "rackLayer", "labelKey": ["example.com/rack"]}
    layers = read_layers({"spec": {"networkTopologySpec": [layer]}})
    on_owner = job_set("x", replicated_job("a", 2), annotations={key: value})
    on_one = job_set("x", replicated_job("a", 1), replicated_job("b", 1, annotations={key: value}))
    rack = Topology("example.com/rack", required)
    assert [pod.topologies for pod in pods_of(on_owner, layers)] == [(rack,), (rack,)]
    assert [pod.topologies for pod in pods_of(on_one, layers)] == [(), (rack._replace(group="b"),)]


def test_the_shorter_run_time_limit_holds_and_the_templates_quota_wins():
    key = "quotagate.io/max-run-time"
    manifest = job("x", 1, quota="a", annotations={key: "1h"})
    assert [(pod.quota, pod.max_run_time) for pod in pods_of(manifest)] == [("a", 3600)]
    manifest["spec"]["template"] = template(quota="b", annotations={key: "30m"})
    assert [(pod.quota, pod.max_run_time) for pod in pods_of(manifest)] == [("b", 1800)]


def test_pod_groups_of_every_project_give_their_minimum():
    def read(**spec):
        return read_group({"metadata": {"namespace": "n", "name": "g"}, "spec": spec})[1]

    native = read(
        schedulingPolicy={"gang": {"minCount": 4}},
        schedulingConstraints={"topology": [{"key": "rack"}]},
    )
    assert (native.min_members, native.topologies[0][:2]) == (4, ("rack", True))
    volcano = read(minMember=3, minTaskMember={"ps": 1, "w": 2}, minResources={"cpu": "1500m"})
    assert [role[:2] for role in volcano.roles] == [("ps", 1), ("w", 2)]
    assert volcano.min_resources == {"cpu": 1500}
    with pytest.raises(InputError, match=r"spec\.minResources: cpu"):
        read(minResources={"cpu": "lots"})


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"apiVersion": "v1"}, "entry 1: apiVersion: 'v1' is not of the form example.com/v1"),
        ({"suspend": "metadata.name"}, "suspend: 'metadata.name' is not of the form spec.suspend"),
        ({"roles": []}, "roles: it needs at least one"),
        ({"roles": [{"name": "a"}, {"name": "b"}]}, "roles[0]: labels: every role but the last"),
        ({"roles": [{"name": "a", "replica": 2}]}, "roles[0]: object contains unknown field"),
    ],
)
def test_a_bad_row_is_refused_by_its_field(change, complaint):
    with pytest.raises(InputError) as refusal:
        parse_rows([ROW | change])
    assert complaint in str(refusal.value)


def places(value):
    steps = range(len(value)) if isinstance(value, list) else list(value)
    for step in steps:
        yield value, step
        if isinstance(value[step], dict | list):
            yield from places(value[step])


@pytest.mark.parametrize("case", CASES)
def test_a_damaged_owner_is_a_fault_or_an_input_error_and_never_a_crash(case):
    chance = random.Random(case)
    reader = build_reader(resolve(decisions.SETTINGS, {"workload-kinds": [ROW]}, {}))
    faults = 0
    for _ in range(100):
        manifest = copy.deepcopy(CASES[case][0])
        holder, step = chance.choice(list(places(manifest["spec"])))
        holder[step] = chance.choice([None, -1, 10**12, 1.5, "x", True, [], [1], {}, {"a": []}])
        read = owner_from(manifest, reader)
        faults += read.fault is not None
        try:
            expand(read.kind, manifest)
        except InputError as error:
            assert str(error)
    assert faults
