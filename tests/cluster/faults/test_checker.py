"""The checker of the fault tests can fail, on each promise."""

from quotagate.kube import resources as kinds
from tests.cluster.faults.rig import RESIDENT, rig_on
from tests.support.cluster import objects
from tests.support.cluster.waiting import wait_for


def test_the_checker_reports_each_kind_of_breach(cluster):
    # These replicas refund a pod as soon as its deletion starts, while it still holds its room.
    with rig_on(cluster, 1, "--ignore-terminating", "--no-fast-path") as rig:
        rig.load.paused = True
        checker = rig.checker

        def reported(words):
            wait_for(lambda: any(words in breach for breach in checker.breaches))

        cluster.pod("lingers", "canary", terminate_after="1h", grace=3600)
        cluster.wait_running("lingers")
        assert checker.breaches == []
        cluster.delete_pod("lingers")
        cluster.pod("too-many", "canary")
        reported("ceiling: too-many took canary to 3, above its 2")
        books = {name: {"cpu": str(checker.used(name))} for name in checker.quotas}
        wait_for(lambda: cluster.used("canary"), {"cpu": "2"})
        differences = checker.differences(books | {"canary": cluster.used("canary")})
        assert "canary reports 2 but its pods hold 3" in differences

        for replica in rig.replicas:
            rig.kill(replica)
        checker.absent = True
        cluster.pod("gated", spec={"schedulingGates": [{"name": objects.GATE}]})
        reported("harmless: gated is outside every quota, and gated")
        cluster.patch(kinds.PODS, "gated", {"metadata": {"finalizers": ["example.com/f"]}})
        reported("harmless: gated has a finalizer")
        uid = cluster.get_pod(RESIDENT)["metadata"]["uid"]
        cluster.api.run(cluster.api.client.evict(RESIDENT, "default", uid))
        reported("harmless: resident was evicted")

        webhooks = cluster.get(kinds.MUTATING_WEBHOOKS, "quotagate")["webhooks"]
        closed = {"webhooks": [each | {"failurePolicy": "Fail"} for each in webhooks]}
        cluster.patch(kinds.MUTATING_WEBHOOKS, "quotagate", closed)
        rig.load.paused = False
        reported("was refused")
