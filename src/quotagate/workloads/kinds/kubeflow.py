"""The pods of Kubeflow's jobs, and which of them a job can spare."""

from collections.abc import Callable

from quotagate.workloads import keys
from quotagate.workloads.fields import Tree
from quotagate.workloads.model import Numbering, PodSet, Shape

_LEADERS = ("master", "chief", "launcher", "scheduler")
_TORCH_LAUNCHERS = (["-m", "torch.distributed.run"], ["-m", "torch.distributed.launch"])

# Whether a job goes on when one pod of this role stops. It is given the job and the role.
# The training operator counts a Terminating pod as failed, and reads the code that it exits with.
Survives = Callable[[Tree, str, Tree], bool]


def never(job: Tree, name: str, role: Tree) -> bool:
    return False


def by_restart_policy(default: str) -> Survives:
    """Not under ExitCode, where a program that exits with 1 on SIGTERM fails the job."""

    def survives(job: Tree, name: str, role: Tree) -> bool:
        return role.text("restartPolicy", default) in ("OnFailure", "Always")

    return survives


def pytorch_survives(job: Tree, name: str, role: Tree) -> bool:
    # An elastic job with no master succeeds as soon as any worker exits with 0.
    ends_with_any = job.part("spec.elasticPolicy") and not job.part(
        "spec.pytorchReplicaSpecs.Master"
    )
    if ends_with_any and not _runs_torchrun(role):
        return False
    return by_restart_policy("OnFailure")(job, name, role)


def tensorflow_survives(job: Tree, name: str, role: Tree) -> bool:
    is_dynamic = name == "worker" and job.flag("spec.enableDynamicWorker")
    return is_dynamic and role.text("restartPolicy") != "ExitCode"


def _runs_torchrun(role: Tree) -> bool:
    """It exits with 1 on SIGTERM, whatever the program under it does."""
    for container in role.entries("template.spec.containers"):
        command = container.get("command")
        if isinstance(command, list) and command:
            program = str(command[0]).rpartition("/")[2]
            if program == "torchrun" or command[1:3] in _TORCH_LAUNCHERS:
                return True
    return False


def training_job(field: str, survives: Survives) -> Callable[[Tree], Shape]:
    """For the kinds of the training operator, which have their roles under this field."""

    def shape(owner: Tree) -> Shape:
        has_retries = owner.get("spec.runPolicy.backoffLimit") != 0
        sets = [
            PodSet(
                name.lower(),
                role.count("replicas", 1),
                role.part("template"),
                {keys.REPLICA_TYPE: name.lower()},
                leader={} if name.lower() in _LEADERS else None,
                numbering=Numbering(keys.REPLICA_INDEX),
                succeeded=owner.count(f"status.replicaStatuses.{name}.succeeded", 0),
                vital=None if has_retries and survives(owner, name.lower(), role) else {},
            )
            for name, role in owner.named_parts(f"spec.{field}").items()
        ]
        led = any(each.leader is not None and each.replicas for each in sets)
        for number, each in enumerate(sets):
            if each.name == "worker":
                least = owner.count("spec.elasticPolicy.minReplicas", each.replicas)
                leader = None if led else {keys.REPLICA_INDEX: "0"}
                each = each._replace(minimum=min(least, each.replicas), leader=leader)
            # A leader that exits with 0 completes the job.
            sets[number] = each._replace(vital=each.leader) if each.vital is None else each
        return Shape(_with_min_available(owner, sets))

    return shape


def mpi_job(owner: Tree) -> Shape:
    launcher = PodSet(
        "launcher",
        1,
        owner.part("spec.mpiReplicaSpecs.Launcher.template"),
        {keys.JOB_ROLE: "launcher"},
        leader={},
        staged=owner.text("spec.launcherCreationPolicy") == "WaitForWorkersReady",
    )
    workers = PodSet(
        "worker",
        owner.count("spec.mpiReplicaSpecs.Worker.replicas", 0),
        owner.part("spec.mpiReplicaSpecs.Worker.template"),
        {keys.JOB_ROLE: "worker"},
        numbering=Numbering(keys.REPLICA_INDEX),
        # mpirun dies with any worker, unless the job says that it can do with fewer.
        vital=None if owner.count("spec.runPolicy.schedulingPolicy.minAvailable", 0) else {},
    )
    return Shape(_with_min_available(owner, [launcher, workers]))


def _with_min_available(owner: Tree, sets: list[PodSet]) -> list[PodSet]:
    if not (left := owner.count("spec.runPolicy.schedulingPolicy.minAvailable", 0)):
        return sets
    shared = []
    # Workers come last, since they are the ones that a job can do with fewer of.
    for each in sorted(sets, key=lambda each: (each.leader != {}, each.name == "worker")):
        shared.append(each._replace(minimum=min(left, each.replicas)))
        left = max(left - each.replicas, 0)
    return shared
