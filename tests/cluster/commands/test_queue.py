"""`queue`, `explain` and `plan --live` on jobs under their real controller."""

import json
import signal
import subprocess
import sys

from quotagate.api import keys
from quotagate.kube.resources import JOBS, PODS
from tests.support.cluster import objects
from tests.support.cluster.waiting import wait_for

RING = {"job_spec": {"completionMode": "Indexed"}, "spec": {"subdomain": "ring"}}


def ring_of_three():
    return objects.job("ring", "a", 3, **RING) | {"apiVersion": "batch/v1", "kind": "Job"}


def ask(cluster, *words, **options):
    return json.loads(cluster.quotagate(*words, "-o", "json", **options).stdout)


def test_a_job_is_planned_from_its_manifest_and_followed_through_the_queue(cluster):
    cluster.node(cpu=8)
    cluster.serve()
    cluster.quota("a", 3, 3)
    cluster.pod("first", "a")
    cluster.wait_running("first")
    ring = ring_of_three()
    planned = ask(cluster, "plan", "--live", "-", input=ring)
    assert (planned["start"], [each["reason"] for each in planned["wait"]]) == ([], ["AtMax"] * 3)

    cluster.create(JOBS, ring)
    for name in cluster.wait_gated("ring", 3):
        cluster.wait_reason(name, "AtMax")
    assert ask(cluster, "explain", "jobs.batch/ring")["pods"] == {"Waiting": 3}
    command = [sys.executable, "-m", "quotagate", "queue", "a", "--watch", "-o", "json"]
    command += ["--kubeconfig", str(cluster.plane.kubeconfig)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            frames = (json.loads(line)["queue"] for line in watch.stdout)
            (row,) = next(frames)
            wanted = {"kind": "Job", "name": "ring", "pods": 3, "place": 1, "reason": "AtMax"}
            assert row == row | wanted | {"asks": {"cpu": 3000}}
            cluster.delete_pod("first")
            assert [] in frames
            watch.send_signal(signal.SIGINT)
            assert watch.wait() == 0
        finally:
            watch.kill()


def test_explain_names_a_scheduler_that_does_not_run_and_a_planned_eviction(cluster):
    cluster.node(cpu=2)
    cluster.serve("--reclaim-delay", "1h")
    cluster.quota("a", 2)
    cluster.quota("b", 0)
    cluster.pod("lost", "a", spec={"schedulerName": "volcano"})
    cluster.pod("borrower", "b")
    cluster.wait_running("borrower")
    wait_for(lambda: not cluster.get_pod("lost")["spec"].get("schedulingGates"))
    assert "spec.schedulerName is volcano" in ask(cluster, "explain", "lost")["cause"]

    cluster.pod("owner", "a")
    at = wait_for(lambda: cluster.get_pod("borrower")["metadata"]["annotations"].get(keys.EVICT_AT))
    wait_for(lambda: cluster.events("borrower", "EvictionPlanned"))
    text = cluster.quotagate("explain", "borrower").stdout
    assert f"it will be evicted at {at}, for default/owner" in text


def test_a_gang_goes_on_after_its_finished_member_is_deleted_and_the_rest_evicted(cluster):
    cluster.node(cpu=4)
    cluster.serve()
    cluster.quota("a", 4)
    cluster.pod_group("j", 3)
    cluster.job("j", "a", 3, gang="j", job_spec={"completionMode": "Indexed"})
    done, *rest = sorted(cluster.wait_running("j", 3))
    cluster.finish(done)
    wait_for(lambda: cluster.get(JOBS, "j")["status"].get("succeeded"), 1)
    cluster.delete(PODS, done)
    cluster.wait_gone(done)
    for name in rest:
        cluster.api.run(
            cluster.api.client.evict(name, "default", cluster.get_pod(name)["metadata"]["uid"])
        )
    for name in rest:
        cluster.wait_gone(name)
    cluster.wait_running("j", 2)


def test_pods_of_one_second_are_listed_planned_and_started_in_the_order_they_came(cluster):
    cluster.node(cpu=8)
    cluster.serve()
    cluster.quota("a", 1, 1)
    cluster.pod("first", "a")
    cluster.wait_running("first")
    names = ["zz", "mm", "aa", "yy", "bb"]
    for name in names:
        cluster.pod(name, "a")
    assert [row["name"] for row in ask(cluster, "queue")["queue"]] == names

    edited = cluster.get_quota("a") | {"spec": {"min": {"cpu": "1"}, "max": {"cpu": "2"}}}
    planned = ask(cluster, "plan", "--live", "-", input=edited)
    assert [each["pod"] for each in planned["start"]] == ["default/zz"]
    cluster.edit_quota("a", max=2)
    cluster.wait_running("zz")


def test_planning_a_running_job_again_moves_no_share(cluster):
    cluster.node(cpu=8)
    cluster.serve()
    cluster.quota("a", 2, 8)
    ring = ring_of_three()
    cluster.create(JOBS, ring)
    cluster.wait_running("ring", 3)
    planned = ask(cluster, "plan", "--live", "-", input=ring)
    assert (planned["moved"], planned["wait"], planned["go"]) == ([], [], [])
