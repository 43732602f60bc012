import json

import pytest

from quotagate.kube import resources as kinds
from quotagate.kube.errors import ApiError
from tests.support.cluster import objects
from tests.support.cluster.objects import GATE, Q
from tests.support.cluster.readers import is_gated
from tests.support.cluster.waiting import wait_for


def fill(cluster, quota, count):
    cluster.pods(quota, count, quota)
    cluster.wait_running(quota, count)


def test_an_owner_takes_its_min_back_from_a_borrower(cluster):
    cluster.node(cpu=12)
    serve = cluster.serve()
    cluster.quota("a", 8)
    cluster.quota("b", 4)
    fill(cluster, "b", 12)
    fill(cluster, "a", 8)
    cluster.wait_running("b", 4)
    assert len(cluster.evictions()) == 8
    assert serve.metric("quotagate_evictions_total", quota="b", cause="Reclaimed") == 8
    assert {json.loads(line)["level"] for line in serve.logs().splitlines()} == {"info"}


def test_with_reclaim_off_the_owner_says_that_this_is_why_it_waits(cluster):
    cluster.node(cpu=12)
    cluster.serve("--reclaim", "off")
    cluster.quota("a", 8)
    cluster.quota("b", 4)
    fill(cluster, "b", 12)
    for name in cluster.pods("a", 8, "a"):
        cluster.wait_reason(name, "ReclaimOff")
    assert cluster.evictions() == []


def test_each_eviction_names_the_pod_that_it_made_room_for(cluster):
    cluster.node(cpu=10)
    cluster.serve()
    cluster.quota("a", 5)
    cluster.quota("b", 5)
    fill(cluster, "b", 10)
    wait_for(lambda: cluster.used("b"), {"cpu": "10"})
    assert cluster.evictions() == []

    cluster.pod("a-big", "a", cpu=2)
    cluster.wait_running("a-big")
    victims = cluster.evictions()
    assert len(victims) == 2
    wait_for(lambda: len(cluster.events("a-big", "MadeRoom")), 2)
    for victim in victims:
        [event] = wait_for(lambda victim=victim: cluster.events(victim, "Reclaimed"))
        assert "default/a-big" in event["message"]
        assert any(victim in each["message"] for each in cluster.events("a-big", "MadeRoom"))


def test_a_full_parent_is_reclaimed_within_although_the_cluster_has_room(cluster):
    cluster.node(cpu=100)
    cluster.serve()
    cluster.quota("p", 10, 10, is_parent=True)
    cluster.quota("a", 5, 10, parent="p")
    cluster.quota("b", 5, 10, parent="p")
    fill(cluster, "b", 10)
    fill(cluster, "a", 5)
    assert len(cluster.evictions()) == 5


def test_the_idle_min_of_a_quota_that_does_not_lend_stays_free(cluster):
    cluster.node(cpu=10)
    cluster.serve()
    cluster.quota("n", 4, lends=False)
    cluster.quota("a", 3)
    cluster.quota("b", 3)
    fill(cluster, "b", 6)
    fill(cluster, "a", 3)
    cluster.wait_running("b", 3)
    assert len(cluster.evictions()) == 3


def test_shares_follow_a_node_that_leaves_and_say_that_the_mins_exceed_the_capacity(cluster):
    cluster.node(gpu=15)
    small = cluster.node(gpu=1)
    cluster.serve()
    for team in "ab":
        cluster.quota(team, {"gpu": 8})
        cluster.pods(team, 8, team, gpu=1)
    cluster.wait_running("", 16)

    def shares():
        return sorted(cluster.amounts(team, "runtime").get(objects.GPU, "") for team in "ab")

    wait_for(shares, ["8", "8"])
    [lost] = [name for name in cluster.running() if cluster.node_of(name) == small]
    cluster.delete(kinds.NODES, small)
    cluster.delete(kinds.PODS, lost, grace_seconds=0)
    cluster.pod("again", lost[0], gpu=1)
    wait_for(shares, ["7", "8"])
    cluster.pod("one-too-many", "b", gpu=1)
    cluster.wait_reason("one-too-many", saying="min of 8 is scaled to")


def test_a_pod_that_fits_starts_and_shows_in_the_status(cluster):
    cluster.node()
    cluster.serve()
    cluster.quota("a", 10, 40)
    fill(cluster, "a", 5)
    cluster.pod("one-more", "a")
    cluster.wait_running("one-more")
    wait_for(lambda: cluster.used("a"), {"cpu": "6"})
    wait_for(lambda: cluster.amounts("a", "request"), {"cpu": "6"})
    wait_for(lambda: cluster.amounts("a", "runtime"), {"cpu": "6"})


def test_a_waiting_pod_starts_when_another_finishes_and_stops_saying_that_it_waits(cluster):
    cluster.node()
    serve = cluster.serve()
    cluster.quota("a", 1, 1)
    fill(cluster, "a", 1)
    cluster.pod("next", "a")
    cluster.wait_reason("next", "AtMax")
    cluster.finish("a-0")
    cluster.wait_running("next")
    wait_for(lambda: cluster.condition("next")["status"], "True")
    assert serve.metric("quotagate_wait_duration_seconds_count", quota="a", reason="AtMax") == 1


def test_one_quotas_backlog_holds_up_neither_the_pods_nor_the_reasons_of_another(cluster):
    cluster.node()
    cluster.serve("--condition-rate", "2")
    cluster.quota("a", 1, 1)
    cluster.quota("b", 1, 1)
    cluster.pods("a", 300, "a")
    cluster.pod("b-first", "b")
    cluster.wait_running("b-first")
    cluster.pod("b-second", "b")
    cluster.wait_reason("b-second", "AtMax")
    cluster.delete_pod("b-first")
    cluster.wait_running("b-second")
    assert len(cluster.writes("pods/status")) < 150


def test_a_misspelt_quota_waits_and_evicts_nobody_until_it_exists(cluster):
    cluster.node(cpu=2)
    cluster.serve()
    cluster.quota("b", 0)
    fill(cluster, "b", 2)
    cluster.pod("urgent", "vison", priority=1000)
    cluster.wait_reason("urgent", "UnknownQuota", saying="vison")
    assert cluster.evictions() == []
    assert cluster.running() == ["b-0", "b-1"]
    cluster.quota("vison", 1)
    cluster.wait_running("urgent")


def test_a_pod_in_the_namespace_of_a_parent_quota_goes_to_the_default_quota(cluster):
    cluster.node()
    cluster.serve()
    cluster.quota("test", 4, is_parent=True, namespace="test")
    assert not is_gated(cluster.pod("plain", namespace="test"))
    wait_for(lambda: cluster.used("koordinator-default-quota").get("cpu"), "1")


def test_pods_bind_by_label_then_namesake_then_list(cluster):
    cluster.node()
    cluster.serve()
    cluster.quota("named", 0, allows=["home"])
    cluster.quota("home", 0, namespace="home")
    cluster.quota("lister", 0, namespaces=["home", "listed"])
    cluster.pod("by-label", "named", namespace="home", cpu=1)
    cluster.pod("by-namesake", namespace="home", cpu=2)
    cluster.pod("by-list", namespace="listed", cpu=3)
    cluster.pod("empty-label", "", namespace="listed", cpu=4)
    wait_for(
        lambda: [cluster.used(name).get("cpu") for name in ("named", "home", "lister")],
        ["1", "2", "7"],
    )


def test_small_amounts_are_counted_exactly_and_refunded_to_zero(cluster):
    cluster.node()
    cluster.serve()
    cluster.quota("a", 0, {"cpu": "350m", "memory": "1Gi"})
    cluster.pods("a", 4, "a", cpu="100m", memory="256Mi")
    cluster.wait_running("a", 3)
    wait_for(lambda: cluster.used("a"), {"cpu": "300m", "memory": "768Mi"})
    for number in range(4):
        cluster.delete_pod(f"a-{number}")
    wait_for(lambda: set(cluster.used("a").values()) <= {"0"})


def test_a_running_pod_stays_charged_through_edits_and_moves_of_its_quota(cluster):
    cluster.node()
    cluster.serve()
    for parent in ("left", "right"):
        cluster.quota(parent, 4, 4, is_parent=True)
    cluster.quota("a", 1, 2, parent="left")
    cluster.pods("a", 3, "a")
    cluster.wait_running("a", 2)
    cluster.edit_quota("a", max=3)
    cluster.wait_running("a", 3)
    cluster.edit_quota("a", max=1, labels={Q + "parent": "right"})
    wait_for(lambda: cluster.used("right"), {"cpu": "3"})
    wait_for(lambda: cluster.used("left").get("cpu", "0"), "0")
    assert cluster.evictions() == []


def test_pods_of_a_quota_that_was_deleted_run_on_in_the_default_quota(cluster):
    cluster.node()
    cluster.serve()
    cluster.quota("a", 1, 1, namespaces=["team"])
    cluster.pods("a", 2, namespace="team")
    cluster.wait_running("a", 1)
    cluster.edit_quota("a", annotations={Q + "namespaces": None})
    cluster.delete(kinds.ELASTIC_QUOTAS, "a")
    cluster.wait_running("a", 2)
    wait_for(lambda: cluster.used("koordinator-default-quota").get("cpu"), "2")


def test_status_is_written_only_when_it_differs(cluster):
    cluster.node()
    serve = cluster.serve()
    cluster.quota("a", 2)
    cluster.quota("b", 2)
    fill(cluster, "a", 1)
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})
    version = cluster.get_quota("a")["metadata"]["resourceVersion"]
    cluster.audit.forget()
    serve.restart()
    fill(cluster, "b", 1)
    wait_for(lambda: cluster.used("b"), {"cpu": "1"})
    assert "a" not in {write.name for write in cluster.writes("elasticquotas")}
    assert cluster.get_quota("a")["metadata"]["resourceVersion"] == version

    cluster.patch(kinds.ELASTIC_QUOTAS, "a", {"status": {"used": {"cpu": "9", "bogus": "1"}}})
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})


def test_our_gate_stays_until_another_controllers_is_gone(cluster):
    cluster.node()
    cluster.serve()
    theirs = {"name": "example.com/theirs"}
    cluster.pod("both", "a", spec={"schedulingGates": [theirs]})
    cluster.quota("a", 1)
    cluster.wait_reason("both", "OtherGate", saying=theirs["name"])
    assert cluster.get_pod("both")["spec"]["schedulingGates"] == [theirs, {"name": GATE}]
    cluster.patch(kinds.PODS, "both", {"spec": {"schedulingGates": [{"name": GATE}]}})
    cluster.wait_running("both")


def test_a_pod_that_names_a_parent_quota_is_refused(cluster):
    cluster.serve()
    cluster.quota("p", 1, is_parent=True)
    with pytest.raises(ApiError, match="parent"):
        cluster.pod("x", "p")


def test_a_pod_with_a_node_name_is_let_in_only_if_it_fits_now(cluster):
    node = cluster.node()
    cluster.serve()
    cluster.quota("a", 1, 1)
    cluster.pod("fits", "a", spec={"nodeName": node})
    with pytest.raises(ApiError, match="nodeName"):
        cluster.pod("beyond", "a", spec={"nodeName": node})
    cluster.wait_running("fits")


def test_a_daemon_sets_pods_are_charged_and_nobody_can_pass_for_one(cluster):
    node = cluster.node()
    cluster.serve()
    cluster.quota("a", 0, 1)
    cluster.daemon_set("agent", "a")
    [agent] = cluster.wait_running("agent")
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})

    impostor = objects.pod("impostor", "a")
    impostor["metadata"]["ownerReferences"] = cluster.get_pod(agent)["metadata"]["ownerReferences"]
    with pytest.raises(ApiError, match="DaemonSet"):
        cluster.create(kinds.PODS, impostor)
    with pytest.raises(ApiError, match="mirror"):
        mirror = {"kubernetes.io/config.mirror": "x"}
        cluster.pod("mirror", "a", annotations=mirror, spec={"nodeName": node})


def test_a_nodes_own_mirror_pod_is_counted_and_never_held(cluster):
    node = cluster.node()
    cluster.serve()
    cluster.quota("a", 0, 0)
    annotations = {"kubernetes.io/config.mirror": "x"}
    mirror = objects.pod("mirror", "a", annotations=annotations, spec={"nodeName": node})
    as_node = ("--as", f"system:node:{node}", "--as-group", "system:masters")
    cluster.kubectl(
        *as_node, "create", "-f", "-", input={"apiVersion": "v1", "kind": "Pod"} | mirror
    )
    wait_for(lambda: cluster.used("a"), {"cpu": "1"})


def test_a_resize_beyond_max_is_refused_with_the_numbers(cluster):
    cluster.needs_kubernetes(33)
    cluster.node()
    cluster.serve()
    cluster.quota("a", 4, 4)
    fill(cluster, "a", 1)
    with pytest.raises(ApiError, match=r"max.*cpu=4") as refusal:
        cluster.resize("a-0", cpu=8)
    assert "7" in refusal.value.message or "8" in refusal.value.message
    cluster.resize("a-0", cpu=4)
    assert is_gated(cluster.pod("next", "a"))


@pytest.mark.parametrize("quota", ["a", None])
def test_a_pod_for_koordinators_scheduler_runs_under_the_default_one(cluster, quota):
    cluster.node()
    cluster.serve()
    cluster.quota("a", 1)
    cluster.pod("old-habit", quota, spec={"schedulerName": "koord-scheduler"})
    cluster.wait_running("old-habit")


def test_pods_outside_every_quota_that_shrink_a_min_raise_a_warning(cluster):
    cluster.node(cpu=4)
    cluster.serve()
    cluster.quota("a", 4)
    cluster.pod("outsider", cpu=3)
    [event] = wait_for(lambda: cluster.events("koordinator-default-quota", "MinsSqueezed"))
    assert "cpu" in event["message"]


def test_a_pod_groups_status_follows_its_pods(cluster):
    cluster.node()
    cluster.serve()
    cluster.quota("a", 2)
    cluster.pod_group("g", 2)

    def status():
        return cluster.get(kinds.POD_GROUPS, "g").get("status", {})

    wait_for(lambda: status().get("phase"), "Pending")
    members = cluster.pods("g", 2, "a", gang="g")
    wait_for(lambda: (status()["phase"], status()["running"]), ("Running", 2))
    for member in members:
        cluster.finish(member)
    wait_for(lambda: (status()["phase"], status()["succeeded"]), ("Finished", 2))
