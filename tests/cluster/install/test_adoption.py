"""A first start on a cluster that is already full."""

from quotagate.sandbox.nodes import MODEL
from tests.support.cluster.hardware import H100, flavor
from tests.support.cluster.waiting import wait_for


def test_pods_that_were_pending_already_take_no_reclaimed_room_and_pass_no_max(cluster):
    cluster.node(gpu=8)
    cluster.quota("owner", {"gpu": 8})
    cluster.quota("hog", {"gpu": 0}, {"gpu": 8})
    cluster.pod("first", "hog", gpu=8)
    cluster.wait_running("first")
    cluster.deployment("late", "hog", 2, gpu=8)
    cluster.pod("elsewhere", "hog", gpu=16)
    late = cluster.wait_state("Pending", "late", 2)

    serve = cluster.serve()
    assert serve.json("/adoption")["recreate"] == [f"default/{n}" for n in ("elsewhere", *late)]
    wait_for(lambda: '"pods_to_recreate":3' in serve.logs())
    assert (
        "pod-ungated" in wait_for(lambda: cluster.events("elsewhere", "BreaksRule"))[0]["message"]
    )
    assert cluster.evictions() == []

    cluster.pod("mine", "owner", gpu=8)
    cluster.wait_running("mine")
    cluster.wait_gated("late", 2)
    assert sorted(cluster.evictions()) == ["first", *late]

    # With room for a replica too, which may get there first.
    cluster.node(gpu=24)
    cluster.wait_gone("elsewhere")
    assert "above its max of 8" in cluster.events("elsewhere", "OverMax")[0]["message"]
    cluster.wait_running("late", 1)


def test_a_quota_that_borrows_a_flavor_breaks_no_rule_unless_it_passes_a_max(cluster):
    cluster.node(gpu=16, labels={MODEL: "H100"})
    flavor(cluster, "h100")
    cluster.quota("borrows", {"gpu": 0}, {"gpu": 8})
    cluster.quota("limited", {"gpu": 0}, {"gpu": 8, H100: 4})
    for quota in ("borrows", "limited"):
        cluster.pod(f"of-{quota}", quota, gpu=6)
    cluster.wait_running("of", 2)
    found = cluster.serve().json("/adoption")["problems"]
    assert [each["message"] for each in found] == [
        f"quota limited: pods exceed its max: {H100} 6 > 4"
    ]
