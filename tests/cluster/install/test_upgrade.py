"""From the released version to this one, under load, as `helm upgrade` would roll them."""

import json
import re
import subprocess
import sys
import time
from datetime import datetime

import pytest

from quotagate.engine.model.objects import SYSTEM_QUOTA
from quotagate.kube import resources as kinds
from quotagate.sandbox.nodes import GPU
from tests.cluster.faults.checker import Limits
from tests.cluster.faults.rig import CURRENT, PATIENCE, RESIDENT, Version, rig_on
from tests.support.cluster import objects
from tests.support.cluster.usage import recorded, recorded_after
from tests.support.cluster.waiting import wait_for
from tests.support.paths import ROOT

RELEASED = "1c443be"
AT_MAX = "admissions that reached a max"
FLAGS = ("--usage-interval=1s",)


@pytest.fixture
def released(tmp_path):
    command = ["git", "-C", ROOT, "archive", RELEASED, "src", "charts"]
    try:
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs git, and commit {RELEASED} in this checkout's history")
    subprocess.run(["tar", "-xf", "-", "-C", tmp_path], input=archive, check=True)
    return Version(tmp_path / "charts" / "quotagate", {"PYTHONPATH": str(tmp_path / "src")})


def hours_by_quota(cluster, version):
    """As that version's command reads the records."""
    report = json.loads(cluster.quotagate("usage", "-ojson", env=version.env).stdout)
    rows = [row for row in report["usage"] if row["resource"] == "cpu"]
    return {
        row["quota"]: sum(r["hours"] for r in rows if r["quota"] == row["quota"]) for row in rows
    }


def test_an_upgrade_under_load_keeps_every_promise(cluster, released):
    where = [sys.executable, "-c", "import quotagate; print(quotagate.__file__)"]
    assert cluster.run(where, env=released.env).stdout.startswith(released.env["PYTHONPATH"])
    cluster.remove_crds()
    with rig_on(cluster, 1, *FLAGS, version=released) as rig:
        cluster.node(cpu=1, gpu=1)
        rig.checker.quotas = rig.checker.quotas | {"team": Limits(1, 1)}
        cluster.quota("team", *[{"cpu": 1, "gpu": 1}] * 2)
        cluster.pods("steady", 2, "team", cpu=1, gpu=1, at_once=1)
        cluster.wait_reason("steady-1", "AtMax")
        start, before = wait_for(lambda: (found := recorded(cluster))[1].guaranteed and found)

        earlier = hours_by_quota(cluster, released)
        assert earlier["borrower"]
        rig.roll_to(CURRENT, *FLAGS)
        rig.await_release()
        so_far = rig.checker.counts[AT_MAX]
        wait_for(lambda: rig.checker.counts[AT_MAX] > so_far + 3, timeout=PATIENCE)
        until, used = recorded_after(cluster, time.time())
        assert used.guaranteed == before.guaranteed + until - start
        later = hours_by_quota(cluster, CURRENT)
        assert all(later[quota] >= hours for quota, hours in earlier.items())
        assert cluster.states("steady") == {"steady-0": "Running", "steady-1": "Gated"}
        assert rig.load.refusals == rig.findings() == []

        # The released version gated the other.
        cluster.delete_pod("steady-0")
        wait_for(lambda: cluster.states("steady"), {"steady-1": "Running"})
        rig.audit(left=(RESIDENT, "steady-1"))
        assert rig.findings() == []


def test_the_new_defaults_evict_and_uncharge_nobody_and_deadlines_count_from_the_upgrade(
    cluster, released
):
    cluster.remove_crds()
    before = cluster.serve(env=released.env)
    cluster.nodes(2, gpu=8)
    cluster.quota("hog", {"gpu": 0}, {"gpu": 2}, namespaces=["hog"])
    cluster.quota("other", {"gpu": 2}, namespaces=["other"])
    cluster.quota("shielded", {"gpu": 0}, namespaces=["shielded"])
    cluster.quota("owner", {"gpu": 4}, namespaces=["owner"])
    limit = {"metadata": objects.metadata("hog"), "spec": {"maxRunTime": "1s"}}
    cluster.create(kinds.QUOTA_POLICIES, limit)
    critical = {"priorityClassName": "system-cluster-critical"}
    cluster.pod("critical", gpu=2, namespace="hog", on="node-1", spec=critical)
    cluster.pod("as-other", "other", gpu=2, namespace="hog", on="node-1")
    cluster.pod("as-system", SYSTEM_QUOTA, gpu=2, namespace="hog", on="node-1")
    cluster.wait_running("", 3)
    cluster.daemon_set("daemon", gpu=2, namespace="hog")
    cluster.pod("web", gpu=6, namespace="shielded", on="node-2", labels={"app": "web"})
    cluster.wait_running("", 6)
    cluster.budget("web", {"app": "web"}, minAvailable=1, allows=0, namespace="shielded")
    cluster.pod("owner", gpu=4, namespace="owner", on="node-2")
    cluster.wait_reason("owner", "DisruptionBudget")
    states, used = cluster.states(), {"hog": 6, "other": 2, "shielded": 6, "owner": 0}

    before.stop()
    upgraded = int(time.time())
    after = cluster.serve()
    message = cluster.wait_reason("owner", "ReclaimDeadline")["message"]
    due = datetime.fromisoformat(re.search(r"evicted at (\S+),", message)[1])
    assert due.timestamp() >= upgraded + 15 * 60 - 30
    summaries = after.json("/apis/v1/plugins/ElasticQuota/quotas")
    assert {name: int(summaries[name]["used"].get(GPU, 0)) for name in used} == used
    assert (cluster.states(), cluster.evictions()) == (states, [])
