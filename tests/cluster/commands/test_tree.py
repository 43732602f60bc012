import json
import os
import signal
import subprocess
import sys
import tomllib

from quotagate.kube.resources import CONFIG_MAPS
from quotagate.settings.published import CONFIG_MAP
from tests.support.cluster.waiting import wait_for
from tests.support.paths import ROOT


def test_it_uses_the_settings_that_serve_runs_with_unless_told_otherwise(cluster):
    cluster.node(cpu=100)
    cluster.serve("--capacity", "cpu=2")
    cluster.quota("a", 1, 10)
    cluster.pods("a", 3, "a")
    cluster.wait_running("a", 2)
    wait_for(lambda: cluster.get(CONFIG_MAPS, CONFIG_MAP, "quotagate-system"))

    def runtime(*flags):
        done = cluster.quotagate("tree", "-o", "json", *flags)
        assert done.stderr == ""
        return json.loads(done.stdout)["quotas"]["a"]["runtime"]["cpu"]

    assert (runtime(), runtime("--capacity", "cpu=50")) == (2000, 3000)


def test_watch_follows_the_cluster_until_it_is_interrupted(cluster):
    cluster.node(cpu=4)
    cluster.serve()
    cluster.quota("a", 1, 1)
    command = [sys.executable, "-m", "quotagate", "tree", "--watch", "-o", "json"]
    command += ["--kubeconfig", str(cluster.plane.kubeconfig)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watch:
        try:
            frames = map(json.loads, watch.stdout)
            assert next(frames)["quotas"]["a"]["used"] == {"cpu": 0}
            cluster.pods("a", 2, "a")
            assert any(f["quotas"]["a"]["used"]["cpu"] and len(f["waiting"]) == 1 for f in frames)
            cluster.delete_pod(cluster.wait_gated("a")[0])
            assert any(not frame["waiting"] for frame in frames)
            watch.send_signal(signal.SIGINT)
            assert watch.wait() == 0
        finally:
            watch.kill()


def test_kubectl_runs_it_and_completes_names_from_the_cluster(cluster, tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for name, entry_point in project["project"]["scripts"].items():
        module, function = entry_point.split(":")
        (tmp_path / name).write_text(
            f"#!{sys.executable}\nimport {module}\n{module}.{function}()\n"
        )
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    cluster.serve()
    cluster.quota("vision", 1, namespaces=["lab"])
    cluster.pod("train", "vision", namespace="lab")
    assert "vision" in cluster.kubectl("quotagate", "tree", env=env).stdout

    def offers(*words):
        return cluster.kubectl("__complete", "quotagate", *words, env=env).stdout.split()

    assert offers("explain", "-n", "lab", "tr") == ["train", ":4"]
    assert offers("explain", "quota", "vi") == ["vision", ":4"]
    typed = {
        "_QUOTAGATE_COMPLETE": "bash_complete",
        "COMP_WORDS": "quotagate tree vi",
        "COMP_CWORD": "2",
    }
    typed["KUBECONFIG"] = str(cluster.plane.kubeconfig)
    assert (
        subprocess.check_output([tmp_path / "quotagate"], env=typed, text=True) == "plain,vision\n"
    )
