"""examples/checkpoint.yaml, eight times on one node, with the default reclaim delay."""

import re
from datetime import datetime

import yaml

from quotagate.api import keys
from quotagate.kube import resources as kinds
from tests.node.harness import BORROWER, GPUS, OWNER
from tests.node.images import PYTHON
from tests.support.cluster.waiting import wait_for
from tests.test_examples import EXAMPLES

# By itself, the kubelet refreshes a pod's files only every 60 to 90 s.
PROMPTLY = 20


def start_trainers(cluster):
    """With a claim, the kubelet is slower over each pod, and more often misses a change."""
    size, modes = {"storage": "1Gi"}, {"accessModes": ["ReadWriteOnce"]}
    folder = {"path": "/var/lib/checkpoints", "type": "DirectoryOrCreate"}
    volume = modes | {"capacity": size, "hostPath": folder}
    cluster.create(kinds.VOLUMES, {"metadata": {"name": "checkpoints"}, "spec": volume})
    claim = modes | {"resources": {"requests": size}}
    metadata = {"name": "checkpoints", "namespace": BORROWER}
    cluster.create(kinds.VOLUME_CLAIMS, {"metadata": metadata, "spec": claim})
    for number in range(GPUS):
        job = yaml.safe_load((EXAMPLES / "checkpoint.yaml").read_text())
        job["metadata"] = {"name": f"trainer-{number}", "namespace": BORROWER}
        [container] = job["spec"]["template"]["spec"]["containers"]
        container["image"] = PYTHON
        del container["resources"]["limits"]["cpu"]  # The machine may not have eight cores.
        [checkpoint] = [each for each in container["env"] if each["name"] == "CHECKPOINT"]
        checkpoint["value"] += f"-{number}"
        cluster.create(kinds.JOBS, job)
    return cluster.wait_running("trainer", GPUS)


def printed_by_all(cluster, pods, pattern, timeout=PROMPTLY):
    """For each pod, once all have one: the time of the line that matches, and the match."""
    found = {}

    def silent():
        for pod in set(pods) - set(found):
            for time, line in cluster.log(pod):
                if match := re.fullmatch(pattern, line):
                    found[pod] = time, match
        return sorted(set(pods) - set(found))

    wait_for(silent, [], timeout=timeout)
    return [found[pod] for pod in pods]


def give_notice(cluster, pods):
    """Returns the step at which each trainer saved."""
    cluster.claim()

    def planned():
        return [cluster.get_pod(p)["metadata"]["annotations"].get(keys.EVICT_AT) for p in pods]

    wait_for(lambda: all(planned()))
    [due] = set(planned())
    saves = printed_by_all(cluster, pods, rf"saved step (\d+): eviction at {due}")
    assert max(time for time, _ in saves) < datetime.fromisoformat(due)
    assert cluster.evictions() == []
    return [int(match[1]) for _, match in saves]


def test_eight_trainers_see_a_notice_its_withdrawal_and_the_next_and_lose_no_step(cluster):
    pods = start_trainers(cluster)
    printed_by_all(cluster, pods, "starting from step 0")

    give_notice(cluster, pods)
    cluster.delete(kinds.PODS, "claim", OWNER)
    printed_by_all(cluster, pods, "the eviction is called off")

    saved_on_notice = give_notice(cluster, pods)
    wait_for(lambda: cluster.running("claim"), timeout=90)
    assert sorted(cluster.evictions()) == pods

    cluster.delete(kinds.PODS, "claim", OWNER)
    successors = cluster.wait_running("trainer", GPUS)
    starts = printed_by_all(cluster, successors, r"starting from step (\d+)")
    # They trained on after the notice, and saved once more on SIGTERM.
    assert all(int(m[1]) > step for (_, m), step in zip(starts, saved_on_notice, strict=True))
    assert not any("failed" in job["status"] for job in cluster.list(kinds.JOBS, BORROWER))
