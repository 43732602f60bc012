from collections import Counter
from itertools import count

from quotagate.engine.model.decisions import Release
from quotagate.engine.model.objects import Node, Pod, SharedClaim
from quotagate.engine.model.selectors import (
    HostPort,
    Peers,
    Placement,
    PodSelector,
    Requirement,
    Spread,
    Taint,
)
from quotagate.simulation.scheduler import Scheduler

UIDS = count()
WEB = (Requirement("app", "In", ("web",)),)


def four_nodes(**size):
    """Two in each rack."""
    return Scheduler(
        Node(f"n{n}", {"gpu": 8, **size}, labels={"host": f"n{n}", "rack": f"r{n // 2}"})
        for n in range(4)
    )


def place(scheduler, gpu=1, *, peers=None, claims=(), **steering):
    pod = Pod(str(next(UIDS)), "default", "pod", {"gpu": gpu}, {}, labels={"app": "web"})
    pod = pod._replace(placement=Placement(peers=peers), shared_claims=claims)
    pod = pod._replace(node=scheduler.node_for(Release(pod, "a", **steering)))
    scheduler.add(pod)
    return pod


def test_small_pods_are_spread_and_keep_a_large_one_out_until_they_leave():
    for size in ({}, {"cpu": 64_000, "memory": 2**40}):
        scheduler = four_nodes(**size)
        pods = [place(scheduler) for _ in range(8)]
        assert set(Counter(pod.node for pod in pods).values()) == {2}
        assert place(scheduler, 8).node is None
        for pod in pods:
            if pod.node == "n2":
                scheduler.remove(pod)
        assert place(scheduler, 8).node == "n2"


def test_a_preference_beats_the_load_but_yields_to_a_full_node():
    scheduler = four_nodes()
    assert [place(scheduler, 4, prefer_node="n3").node for _ in range(3)] == ["n3", "n3", "n0"]
    rack = (Requirement("rack", "In", ("r0",)),)
    assert [place(scheduler, 4, prefer=rack).node for _ in range(4)] == ["n1", "n0", "n1", "n2"]


def test_what_a_release_requires_or_avoids_binds():
    scheduler, rack = four_nodes(), (Requirement("rack", "In", ("r1",)),)
    assert [place(scheduler, 8, require=rack, avoid=("n2",)).node for _ in "ab"] == ["n3", None]


def test_unready_tainted_and_crowded_nodes_take_nothing():
    nodes = [
        Node("unready", {"gpu": 8}, usable=False),
        Node("tainted", {"gpu": 8}, taints=(Taint("no"),)),
        Node("one-pod", {"gpu": 8, "pods": 1}),
    ]
    scheduler = Scheduler(nodes)
    assert [place(scheduler).node for _ in "ab"] == ["one-pod", None]


def test_a_shared_claim_takes_its_devices_once_until_its_last_pod_leaves():
    scheduler = Scheduler([Node("only", {"gpu": 8})])
    first, second = (
        place(scheduler, 0, claims=(SharedClaim("all", {"gpu": 8}, {}),)) for _ in "ab"
    )
    assert (first.node, second.node) == ("only", "only")
    scheduler.remove(first)
    assert place(scheduler).node is None
    scheduler.remove(second)
    assert place(scheduler, 8).node == "only"


def test_pods_keep_to_their_rules_about_each_other():
    def five(peers, **steering):
        scheduler = four_nodes()
        return [place(scheduler, peers=peers, **steering).node for _ in range(5)]

    racks = PodSelector("rack", WEB, None)
    assert five(Peers(ports=(HostPort(80),))) == ["n0", "n1", "n2", "n3", None]
    assert five(Peers(anti_affinity=(racks,))) == ["n0", "n2", None, None, None]
    assert five(Peers(affinity=(racks,))) == ["n0", "n1", "n0", "n1", "n0"]
    assert five(Peers(spread=(Spread(racks),)), prefer_node="n0") == ["n0", "n2", "n0", "n3", "n0"]
    scheduler = four_nodes()
    place(scheduler, peers=Peers(anti_affinity=(racks,)))
    assert place(scheduler).node == "n2"
