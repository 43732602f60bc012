from quotagate.kube import resources as kinds
from tests.node.harness import GPUS, IDLE, OWNER
from tests.support.chart import HOME


def test_uninstalling_runs_the_hook_which_releases_a_waiting_pod(cluster):
    cluster.claim()
    cluster.wait_running("claim")
    cluster.shell("waits", OWNER, IDLE, GPUS)
    cluster.wait_reason("waits", "AtMax")

    cluster.helm("uninstall", "quotagate", "--namespace", HOME, "--wait")

    assert cluster.gated() == cluster.list(kinds.MUTATING_WEBHOOKS) == []
    assert cluster.running("claim") == ["claim"]
    cluster.delete_pod("claim")
    cluster.wait_running("waits")
