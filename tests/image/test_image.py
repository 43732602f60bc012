"""The chart's own container spec, run from the image: install, borrow, reclaim, upgrade, remove."""

import asyncio
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from quotagate.kube import resources as kinds
from quotagate.sandbox.kubelet import NOT_READY_TAINT
from tests.image.kubelet import NODE, Kubelet
from tests.support.chart import CHART, HOME
from tests.support.cluster import objects
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for

# The sandbox has no kube-proxy. The API server still calls the Service, and checks its name.
EXTERNAL_NAME = "  type: ExternalName\n  externalName: localhost\n"


@pytest.fixture
def kubelet(image, cluster, tmp_path):
    # The sandbox's own kubelet leaves a node alone while it is not ready.
    cluster.set_ready(cluster.node(NODE), False)
    kubelet = Kubelet(cluster, tmp_path)

    async def start():
        return asyncio.create_task(kubelet.run())

    async def stop():
        task.cancel()
        return await asyncio.gather(task, return_exceptions=True)

    task = cluster.api.run(start())
    yield kubelet
    [ending] = cluster.api.run(stop())
    for container in kubelet.containers.values():
        print(container.process and container.process.output())
        container.remove()
    assert isinstance(ending, asyncio.CancelledError), ending


@pytest.fixture
def release(image, cluster, tmp_path):
    chart = shutil.copytree(CHART, tmp_path / "chart")
    service = chart / "templates" / "service.yaml"
    service.write_text(service.read_text() + EXTERNAL_NAME)
    repository, _, tag = image.rpartition(":")
    common = {
        "image": {"repository": repository, "tag": tag},
        # Pods share one network here, so two with the same ports cannot run at once.
        "replicaCount": 1,
        "nodeSelector": {"kubernetes.io/hostname": NODE},
        "tolerations": [NOT_READY_TAINT],
        "settings": {"reclaim-delay": "1s"},
    }
    flags = ("--namespace", HOME, "--wait", "--timeout=90s", "--values=-")
    return lambda verb, **more: cluster.helm(verb, "quotagate", chart, *flags, input=common | more)


def test_the_image_serves_a_cluster_from_install_to_removal(kubelet, release, cluster):
    cluster.node(gpu=4)
    release("install")
    [first] = kubelet.containers.values()
    assert (first.main.uids().real, first.main.gids().real) == (65532, 65532)
    webhooks = cluster.get(kinds.MUTATING_WEBHOOKS, "quotagate")["webhooks"]
    assert {each["clientConfig"]["service"]["name"] for each in webhooks} == {"quotagate"}
    assert is_gated(cluster.create(kinds.PODS, objects.pod("early", "b"), dry_run=True))

    cluster.quota("a", {"gpu": 2})
    cluster.quota("b", {"gpu": 2})
    cluster.pods("b", 4, "b", gpu=1)
    cluster.wait_running("b", 4)
    cluster.pod("a-first", "a", gpu=1)
    cluster.wait_running("a")
    assert len(cluster.evictions()) == 1

    def admitted_without_error():
        cluster.create(kinds.PODS, objects.pod("meanwhile", "b"), dry_run=True)
        return first.process.exit_code is not None

    with ThreadPoolExecutor() as pool:
        upgrade = pool.submit(release, "upgrade", ports={"http": 8081, "webhook": 9444})
        wait_for(admitted_without_error, timeout=90)
        upgrade.result()
    cluster.pod("a-second", "a", gpu=1)
    cluster.wait_running("a", 2)
    assert len(cluster.evictions()) == 2

    cluster.pod("waits", "b", gpu=1)
    cluster.wait_reason("waits")
    cluster.helm("uninstall", "quotagate", "--namespace", HOME, "--wait")
    assert cluster.gated() == cluster.list(kinds.MUTATING_WEBHOOKS) == []
    _, second, hook = kubelet.containers.values()
    assert "Ungated" in hook.process.output()
    wait_for(lambda: [each.process.exit_code for each in (first, second, hook)], [0, 0, 0])
    assert '"level":"error"' not in first.process.output() + second.process.output()
