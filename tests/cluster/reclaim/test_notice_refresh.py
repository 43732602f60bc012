"""The writes that make a kubelet look again. tests/node shows that a container then sees them."""

from quotagate.api.keys import EVICT_AT, REFRESHED_AT
from tests.support.cluster.waiting import wait_for
from tests.support.manifests.notices import NOTICE


def test_a_notice_and_its_withdrawal_are_each_followed_by_two_changes(cluster):
    cluster.node(cpu=2)
    cluster.serve("--reclaim-delay", "1h")
    cluster.quota("a", 2)
    cluster.quota("b", 0)
    cluster.pod("listens", "b", spec={"volumes": [{"name": "notice"} | NOTICE]})
    cluster.pod("deaf", "b")
    cluster.wait_running(count=2)

    def marks():
        annotations = cluster.get_pod("listens")["metadata"]["annotations"]
        return annotations.keys() & {EVICT_AT, REFRESHED_AT}

    cluster.pod("owner", "a", cpu=2)
    wait_for(marks, {EVICT_AT, REFRESHED_AT})
    wait_for(marks, {EVICT_AT})
    cluster.audit.forget()
    cluster.delete_pod("owner")
    wait_for(marks, {REFRESHED_AT})
    wait_for(marks, set())
    written = ["deaf", "listens", "listens", "listens"]
    wait_for(lambda: sorted(write.name for write in cluster.writes("pods")), written)
    [event] = cluster.events("listens", "EvictionWithdrawn")
    assert event.get("count", 1) == 1
