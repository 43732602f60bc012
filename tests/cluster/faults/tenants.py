"""The teams that use flavors, a policy and Jobs. The released version knows none of those."""

from itertools import count

from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU, MODEL
from tests.cluster.faults.checker import Limits
from tests.support.cluster import objects
from tests.support.cluster.hardware import A100, H100
from tests.support.cluster.waiting import wait_for

MODELS = ("h100", "a100")
QUOTAS = {
    "models": Limits(0, 4, gpus={GPU: 4, H100: 1, A100: 2}),
    "paused": Limits(1, 1),
    "shop": Limits(4, 4),
    "boss": Limits(4, 4, "shop"),
    "jobs": Limits(0, 4, "shop"),
}
JOB_SIZE = 3
SUSPENDED = "quotagate.io/suspended"


class Tenants:
    def __init__(self, rig, patience):
        # A pod that must wait for as long as its quota's policy stands.
        self.held = None
        self._rig, self._cluster, self._patience = rig, rig.cluster, patience
        self._numbers = count()

    def move_in(self):
        for model in MODELS:
            self._cluster.node(model, gpu=4, labels={MODEL: model.upper()})
        self.make_flavors()
        self.pause()

    def make_flavors(self):
        for model in MODELS:
            spec = {"resource": GPU, "nodeLabels": {MODEL: model.upper()}}
            self._rig.until_stored(kinds.FLAVORS, {"metadata": {"name": model}, "spec": spec})
        self._until(
            lambda: all(
                self._rig.leader().metric("quotagate_capacity", resource=r) for r in (H100, A100)
            )
        )

    def pause(self):
        policy = {"metadata": objects.metadata("paused"), "spec": {"state": "Paused"}}
        self._rig.until_stored(kinds.QUOTA_POLICIES, policy)
        self._until(lambda: self._cluster.get(kinds.QUOTA_POLICIES, "paused").get("status"))
        self._rig.checker.paused.add("paused")
        self.held = f"paused-{next(self._numbers)}"
        self._rig.until_stored(kinds.PODS, objects.pod(self.held, "paused", grace=0))

    def start_job(self):
        """A gang that borrows, and that one counted failure would fail for good."""
        name = f"train-{next(self._numbers)}"
        job = objects.job(name, "jobs", JOB_SIZE, job_spec={"podFailurePolicy": None})
        job["metadata"]["annotations"]["quotagate.io/gang"] = "true"
        self._cluster.create(kinds.JOBS, job)
        self._until(lambda: len(self._cluster.running(name)) == JOB_SIZE)
        return name

    def reclaim_from(self, job):
        self._rig.until_stored(kinds.PODS, objects.pod(f"boss-{job}", "boss", cpu=4, grace=0))

    def see_through(self, job):
        """The owner gets its room, and the Job comes back whole once that is free again."""
        cluster = self._cluster
        self._until(lambda: cluster.running(f"boss-{job}"))
        cluster.delete(kinds.PODS, f"boss-{job}")

        def unharmed():
            stored = cluster.get(kinds.JOBS, job)
            assert not stored["spec"]["suspend"], "is still suspended"
            assert SUSPENDED not in stored["metadata"]["annotations"], "still has our mark"
            assert not stored["status"].get("failed"), "has counted a failure"
            assert len(cluster.running(job)) == JOB_SIZE, "does not run whole"
            return True

        self._rig.promise("jobs stay whole", f"Job {job}", unharmed)
        cluster.kubectl("delete", "job", job)
        self._until(lambda: not cluster.states(job))

    def _until(self, condition):
        wait_for(condition, timeout=self._patience)
