"""The real spark-submit. No container runs here, so the test starts the driver's process itself."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

from quotagate.kube import resources as kinds
from quotagate.workloads import keys
from tests.support.cluster.objects import Q
from tests.support.cluster.waiting import wait_for

pytestmark = pytest.mark.skipif(
    not (find_spec("pyspark") and shutil.which("java")),
    reason="needs Java 17 or later, and pyspark: pip install '.[spark]'",
)

PROGRAM = "import pyspark, time\ncontext = pyspark.SparkContext()\ntime.sleep(600)\n"
JVM_SECONDS = 120


@contextmanager
def spark_submit(cluster, directory, name, mode, program, **more):
    home = Path(find_spec("pyspark").origin).parent
    settings = {
        "kubernetes.container.image": "none",
        "kubernetes.namespace": "default",
        "kubernetes.driver.pod.name": f"{name}-driver",
        "kubernetes.executor.podNamePrefix": name,
        "kubernetes.submission.waitAppCompletion": "false",
        f"kubernetes.driver.label.{Q}name": "etl",
        "driver.cores": 2,
        "executor.cores": 2,
        "executor.instances": 2,
        "ui.enabled": "false",
    }
    command = [home / "bin/spark-submit", "--master", f"k8s://{cluster.api.client.server}"]
    command += ["--deploy-mode", mode, "--name", name]
    for key, value in (settings | more).items():
        command += ["--conf", f"spark.{key}={value}"]
    env = {
        "PATH": os.environ["PATH"],
        "HOME": directory,
        "KUBECONFIG": cluster.plane.kubeconfig,
        "SPARK_HOME": home,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": psutil.Process().exe(),
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1",
    }
    with subprocess.Popen([*command, program], env=env, cwd=directory) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
                process.kill()


# It takes up to 200 s on two slow cores.
@pytest.mark.timeout(480)
def test_a_driver_gets_its_executors_and_loses_them_first(cluster, tmp_path):
    cluster.node(cpu=6)
    cluster.serve()
    cluster.quota("etl", 0, 4)
    cluster.quota("web", 2)
    for name in ("one", "two"):
        with spark_submit(cluster, tmp_path, name, "cluster", "local:///app.py") as submission:
            assert submission.wait(JVM_SECONDS) == 0
        cluster.wait_running("one-driver")
    cluster.wait_reason("two-driver", "AtMax")

    (tmp_path / "app.py").write_text(PROGRAM)
    application = cluster.get_pod("one-driver")["metadata"]["labels"][keys.SPARK_APP]
    as_in_its_pod = {"app.id": application, "driver.host": "127.0.0.1"}
    with spark_submit(cluster, tmp_path, "one", "client", "app.py", **as_in_its_pod):
        wait_for(lambda: len(cluster.states("one-exec")), 2, timeout=JVM_SECONDS)
        (executor,) = cluster.wait_running("one-exec")
        assert cluster.get_pod(executor)["metadata"]["labels"][Q + "name"] == "etl"
        assert "two-driver" in cluster.gated()

        cluster.delete(kinds.PODS, "two-driver")
        cluster.edit_quota("etl", max=6)
        cluster.wait_running("one", 3)
        cluster.pod("owner", "web", cpu=2)
        cluster.wait_running("owner")
        assert [name.rpartition("-")[0] for name in cluster.evictions()] == ["one-exec"]
