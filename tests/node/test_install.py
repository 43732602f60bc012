"""The chart on its default values, with its own ServiceAccount and security settings."""

import socket
from pathlib import Path

import psutil

from quotagate.kube import resources as kinds
from tests.node.harness import BORROWER, GPUS, IDLE
from tests.node.namespaces import OWNER as NODE_ROOT
from tests.support.chart import HOME
from tests.support.cluster.readers import name_of
from tests.support.cluster.waiting import wait_for


def test_the_node_is_not_the_machines_root_and_has_no_way_out(shared_cluster):
    [kubelet] = [p for p in psutil.Process().children(recursive=True) if p.name() == "kubelet"]
    assert set(kubelet.uids()) == {NODE_ROOT}
    assert Path(f"/proc/{kubelet.pid}/ns/net").samefile("/proc/thread-self/ns/net")
    links = {name for _, name in socket.if_nameindex() if not name.startswith("veth")}
    routes = Path("/proc/thread-self/net/route").read_text().splitlines()[1:]
    assert {"lo", "pods"} <= links
    assert [route.split()[:2] for route in routes] == [["pods", "0000580A"]]  # 10.88.0.0


def test_two_replicas_run_unharmed_and_hold_a_quota_at_its_max(cluster):
    for name, gpus in (("fits", GPUS), ("too-much", 1)):
        cluster.shell(name, BORROWER, f"echo started; {IDLE}", gpus)
    cluster.wait_running("fits")
    cluster.wait_reason("too-much", "AtMax")
    wait_for(lambda: cluster.output("fits"), "started")

    replicas = cluster.list(kinds.PODS, HOME)
    containers = [pod["status"]["containerStatuses"][0] for pod in replicas]
    assert [(each["ready"], each["restartCount"]) for each in containers] == [(True, 0)] * 2
    for pod in replicas:
        output = cluster.output(name_of(pod), HOME)
        assert '"level":"info"' in output and '"level":"error"' not in output
