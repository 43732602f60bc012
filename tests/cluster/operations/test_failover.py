import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from quotagate.sandbox.processes import free_port
from tests.support.cluster import objects
from tests.support.cluster.other_webhook import STALLED, other_webhook
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for

SHORT_LEASE = ("--lease-duration", "4s")


def leads(replica):
    return replica.metric("quotagate_leader") == 1


def reviews(replica, **labels):
    return replica.metric("quotagate_webhook_duration_seconds_count", **labels) or 0


def pair_called_through_the_follower(cluster):
    """Both give the API server the follower's address, as a Service might."""
    port, own_port = free_port(), free_port()
    listen = ("--webhook-listen", f"127.0.0.1:{own_port}")
    leader = cluster.serve(*listen, webhook_port=port, wait=False)
    wait_for(lambda: leader.http.serves("/serving") and leads(leader))
    follower = cluster.serve(webhook_port=port)
    leader.wait_ready()
    return leader, follower


@contextmanager
def steady_stream(cluster, quota):
    """Creates pods until the block ends, and raises if one was refused."""
    done, made = threading.Event(), []

    def stream():
        for number in count():
            made.append(cluster.pod(f"stream-{number}", quota, cpu="1m")["metadata"]["name"])
            if done.wait(0.03):
                return

    with ThreadPoolExecutor() as pool:
        streaming = pool.submit(stream)
        try:
            yield made
        finally:
            done.set()
        streaming.result()


def test_a_follower_gates_and_leaves_all_admitting_to_the_leader(cluster):
    node = cluster.node()
    leader, follower = pair_called_through_the_follower(cluster)
    cluster.quota("a", 2, 2)
    assert is_gated(cluster.pod("gated", "a"))
    cluster.wait_running("gated")
    cluster.pod("placed", "a", spec={"nodeName": node})
    with pytest.raises(ApiError, match="nodeName"):
        cluster.pod("beyond", "a", spec={"nodeName": node})
    assert reviews(follower, outcome="admitted") == 0
    assert reviews(leader, outcome="admitted") == 1


def test_with_two_replicas_the_leader_checks_every_quota(cluster):
    leader, _ = pair_called_through_the_follower(cluster)
    cluster.quota("p", 10, is_parent=True)
    children = [objects.quota(f"c{n}", 3, parent="p") for n in range(8)]
    results = cluster.create_all(kinds.ELASTIC_QUOTAS, children, return_exceptions=True)
    assert sum(isinstance(result, dict) for result in results) == 3
    assert reviews(leader, webhook="quota-rules", outcome="refused") == 5


def test_after_kill_9_the_follower_takes_over(cluster):
    cluster.node()
    first, second = cluster.serve(*SHORT_LEASE), cluster.serve(*SHORT_LEASE)
    cluster.quota("a", 1, 1)
    cluster.pods("a", 3, "a", at_once=1)
    cluster.wait_running("a-0")
    assert not leads(second)
    first.kill()
    cluster.delete_pod("a-0")
    wait_for(cluster.states, {"a-1": "Running", "a-2": "Gated"})
    assert leads(second)


def test_a_leader_that_wakes_from_a_freeze_acts_no_more(cluster):
    cluster.node()
    first, second = cluster.serve(*SHORT_LEASE), cluster.serve(*SHORT_LEASE)
    cluster.quota("a", 1, 1)
    cluster.pods("a", 3, "a", at_once=1)
    cluster.wait_running("a-0")
    first.pause()
    cluster.delete_pod("a-0")
    cluster.wait_running("a-1")
    first.resume()
    wait_for(lambda: "no longer leading" in first.logs())
    assert leads(second)
    assert [write.name for write in cluster.writes("pods")] == ["a-1"]


def test_a_rolling_restart_under_load_refuses_no_pod(cluster):
    cluster.node()
    old = [cluster.serve(), cluster.serve()]
    cluster.quota("a", 10)
    with steady_stream(cluster, "a") as made:
        assert old[0].stop() == 0
        wait_for(lambda: '"succession":"clean"' in old[1].logs())
        new = cluster.serve()
        assert old[1].stop() == 0
    wait_for(lambda: leads(new))
    cluster.wait_running("stream", len(made))


def test_the_lease_is_handed_over_only_once_reservations_are_settled(cluster, tmp_path):
    cluster.node()
    first, second = cluster.serve(), cluster.serve()
    cluster.quota("a", 2, 2)
    with other_webhook(cluster, tmp_path) as other, ThreadPoolExecutor() as pool:
        slow = pool.submit(cluster.pod, "slow", "a", labels=STALLED)
        assert other.stalling.wait(20)
        stopping = pool.submit(first.stop)
        wait_for(lambda: not first.ready())
        assert is_gated(cluster.pod("meanwhile", "a"))
        cluster.wait_running("meanwhile")
        assert leads(first)
        other.go_on.set()
        assert not is_gated(slow.result())
        assert stopping.result() == 0
    wait_for(lambda: leads(second))
    assert is_gated(cluster.pod("beyond", "a"))
