"""The pods of a DaskCluster or a DaskJob. Neither can be suspended."""

from quotagate.workloads import keys
from quotagate.workloads.fields import Tree
from quotagate.workloads.model import PodSet, Shape


def dask_cluster(owner: Tree) -> Shape:
    return Shape(_cluster(owner.part("spec")))


def dask_job(owner: Tree) -> Shape:
    """Nothing makes a runner again. The gang then lacks it, so its workers take no more room."""
    labels = {keys.DASK_COMPONENT: "job-runner"}
    runner = PodSet("runner", 1, owner.part("spec.job"), labels, leader={}, vital={})
    return Shape([runner, *_cluster(owner.part("spec.cluster.spec"))])


def _cluster(spec: Tree) -> list[PodSet]:
    """A new scheduler knows of no task. The tasks of a lost worker are only run again."""
    labels = {keys.DASK_COMPONENT: "scheduler"}
    scheduler = PodSet("scheduler", 1, spec.part("scheduler"), labels, leader={}, vital={})
    replicas = spec.count("worker.replicas", 1)
    workers = PodSet(
        "worker",
        replicas,
        spec.part("worker"),
        {keys.DASK_COMPONENT: "worker"},
        minimum=0,
        start=min(replicas, 1),
    )
    return [scheduler, workers]
