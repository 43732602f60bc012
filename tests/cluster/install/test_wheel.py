"""The wheel holds all that runs: it is used here with the checkout out of reach."""

import json
import subprocess
import sys
import sysconfig
import zipfile

from tests.support.cluster import objects
from tests.support.cluster.waiting import wait_for
from tests.support.paths import ROOT


def test_the_wheel_plans_and_serves_from_outside_the_checkout(cluster, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and path.suffix != ".pyc")
    assert {str(path.relative_to(ROOT / "src")) for path in files} <= packed

    # -S passes over the .pth file that leads to the checkout.
    python = [sys.executable, "-S", "-P", "-m", "quotagate"]
    env = {"PYTHONPATH": f"{tmp_path / 'site'}:{sysconfig.get_path('purelib')}"}
    quota = objects.quota("a", 1, 1) | {"kind": "ElasticQuota"}
    plan = subprocess.run(
        [*python, "plan", "-", "--capacity", "cpu=4", "-o", "json"],
        input=json.dumps(quota | {"apiVersion": "scheduling.sigs.k8s.io/v1alpha1"}),
        env=env,
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert json.loads(plan.stdout)["quotas"]["a"]["used"] == {"cpu": 0}, plan.stderr

    cluster.node()
    serve = cluster.serve(env=env, wait=False)
    serve.process.command[:3] = python
    serve.restart()
    cluster.quota("a", 1, 1)
    cluster.pods("a", 2, "a", at_once=1)
    wait_for(cluster.states, {"a-0": "Running", "a-1": "Gated"})
    assert "<html" in serve.get("/").lower()
