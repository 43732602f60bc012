"""Small clusters that several stories start from."""

from quotagate.kube import resources as kinds
from tests.support.cluster.waiting import wait_for


def one_running_and_one_gated(cluster, *flags):
    cluster.node()
    serve = cluster.serve(*flags)
    allowed = {"quotagate.io/allowed-namespaces": '["default"]'}
    cluster.quota("a", 1, 1, namespaces=["team"], annotations=allowed)
    cluster.pods("a", 2, "a", at_once=1)
    cluster.wait_running("a-0")
    cluster.wait_reason("a-1")
    wait_for(lambda: "team" in str(cluster.get(kinds.MUTATING_WEBHOOKS, "quotagate")["webhooks"]))
    return serve
