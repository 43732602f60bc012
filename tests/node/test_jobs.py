"""A Job whose podFailurePolicy fails it on any exit code but an eviction's."""

import pytest

from quotagate.kube import resources as kinds
from tests.node.harness import BORROWER, GPUS, OWNER, shell_pod
from tests.support.cluster.readers import condition_of
from tests.support.cluster.waiting import wait_for

POLICY = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]},
    {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}},
]
# It runs until it is stopped, which takes a moment. Its successor finishes the work.
SCRIPT = """
[ -e /state/stopped ] && exit 0
trap ': >/state/stopped; sleep 2; exit {exit_code}' TERM
echo training
sleep 86400 & wait
"""


def job(name, *, is_gang, exit_code):
    pod = shell_pod(SCRIPT.format(exit_code=exit_code), GPUS // 4) | {"restartPolicy": "Never"}
    folder = {"path": f"/var/lib/jobs/{name}", "type": "DirectoryOrCreate"}
    pod["volumes"] = [{"name": "state", "hostPath": folder}]
    pod["containers"][0]["volumeMounts"] = [{"name": "state", "mountPath": "/state"}]
    spec = {
        "parallelism": 2,
        "completions": 2,
        "backoffLimit": 0,
        "podFailurePolicy": {"rules": POLICY},
        "template": {"spec": pod},
    }
    if is_gang:
        spec["completionMode"], pod["subdomain"] = "Indexed", name
    return {"metadata": {"name": name, "namespace": BORROWER}, "spec": spec}


@pytest.mark.parametrize("is_gang", [False, True], ids=["pods", "gang"])
def test_a_reclaim_neither_fails_the_job_nor_completes_it(cluster, is_gang):
    cluster.shorten_the_reclaim_delay()
    prefix = "gang" if is_gang else "pods"
    jobs = {f"{prefix}-exit-{code}": code for code in (143, 0)}
    for name, code in jobs.items():
        cluster.create(kinds.JOBS, job(name, is_gang=is_gang, exit_code=code))
    first = cluster.wait_running(prefix, 4)
    wait_for(lambda: {cluster.output(pod) for pod in first}, {"training"})

    def counts():
        statuses = {name: cluster.get(kinds.JOBS, name, BORROWER)["status"] for name in jobs}
        return {
            name: (each.get("succeeded", 0), each.get("failed", 0))
            for name, each in statuses.items()
        }

    cluster.claim()
    wait_for(lambda: cluster.running("claim"), timeout=60)
    assert not set(first) & set(cluster.states(prefix))
    wait_for(lambda: (counts(), len(cluster.gated(prefix))), (dict.fromkeys(jobs, (0, 0)), 4))

    cluster.delete(kinds.PODS, "claim", OWNER)
    wait_for(counts, dict.fromkeys(jobs, (2, 0)))
    for name in jobs:
        wait_for(
            lambda name=name: condition_of(cluster.get(kinds.JOBS, name, BORROWER), "Complete")
        )
