"""From the released version to this one and back, under load, as `helm upgrade` would roll them."""

import json
import subprocess
import sys
import time

import pytest

from quotagate.kube import resources as kinds
from tests.chart import ROOT
from tests.cluster.faults.checker import Limits
from tests.cluster.faults.rig import CURRENT, PATIENCE, RESIDENT, Version, rig_on
from tests.cluster.test_usage import recorded, recorded_after
from tests.cluster.waiting import wait_for

RELEASED = "38ae8b1"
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


# It takes up to 200 s on two slow cores.
@pytest.mark.timeout(480)
def test_an_upgrade_and_a_rollback_refuse_no_pod_pass_no_max_and_lose_no_usage(cluster, released):
    where = [sys.executable, "-c", "import quotagate; print(quotagate.__file__)"]
    assert cluster.run(where, env=released.env).stdout.startswith(released.env["PYTHONPATH"])
    cluster.remove_crds()
    with rig_on(cluster, 1, *FLAGS, version=released) as rig:
        assert not cluster.get(kinds.CRDS, str(kinds.FLAVORS))
        cluster.node(cpu=1, gpu=1)
        rig.checker.quotas = rig.checker.quotas | {"team": Limits(1, 1)}
        cluster.quota("team", *[{"cpu": 1, "gpu": 1}] * 2)
        cluster.pods("steady", 2, "team", cpu=1, gpu=1, at_once=1)
        cluster.wait_reason("steady-1", "AtMax")
        start, before = wait_for(lambda: (found := recorded(cluster))[1].guaranteed and found)

        for other, version in ((released, CURRENT), (CURRENT, released)):
            earlier = hours_by_quota(cluster, other)
            assert earlier["borrower"]
            rig.roll_to(version, *FLAGS)
            rig.await_release()
            so_far = rig.checker.counts[AT_MAX]
            wait_for(lambda n=so_far: rig.checker.counts[AT_MAX] > n + 3, timeout=PATIENCE)
            until, used = recorded_after(cluster, time.time())
            assert used.guaranteed == before.guaranteed + until - start
            later = hours_by_quota(cluster, version)
            assert all(later[quota] >= hours for quota, hours in earlier.items())
            assert cluster.states("steady") == {"steady-0": "Running", "steady-1": "Gated"}
            assert rig.load.refusals == rig.findings() == []

        assert cluster.get(kinds.CRDS, str(kinds.FLAVORS))
        # The released version gated it, and both have passed it over since.
        cluster.delete_pod("steady-0")
        wait_for(lambda: cluster.states("steady"), {"steady-1": "Running"})
        rig.audit(left=(RESIDENT, "steady-1"))
        assert rig.findings() == []
