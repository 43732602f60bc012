import pytest

from quotagate.kube import resources as kinds
from tests.support.cluster.objects import POD_GROUP, G
from tests.support.cluster.sharing import served_with
from tests.support.cluster.unplaceable import UNPLACEABLE
from tests.support.cluster.waiting import wait_for

served, cluster = served_with()


def gang(cluster, name, size, quota, minimum=None, **pod):
    """A Deployment, so that evicted members come straight back."""
    cluster.deployment(name, quota, size, gang=name, gang_size=minimum or size, **pod)


def lend(cluster, gpus, owners_min):
    cluster.node(gpu=gpus)
    cluster.quota("a", {"gpu": owners_min})
    cluster.quota("b", {"gpu": 0})


def install_upstream_pod_groups(cluster):
    resource = kinds.UPSTREAM_POD_GROUPS
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": resource.group,
        "scope": "Namespaced",
        "names": {"kind": resource.kind, "plural": resource.plural},
        "versions": [{"name": resource.version, "served": True, "storage": True, "schema": schema}],
    }
    if not cluster.get(kinds.CRDS, str(resource)):
        cluster.create(kinds.CRDS, {"metadata": {"name": str(resource)}, "spec": spec})


@pytest.mark.parametrize(
    ("pod_group", "declaration"),
    [
        (kinds.POD_GROUPS, {"labels": {POD_GROUP: "g"}}),
        (None, {"labels": {POD_GROUP + "/name": "g", POD_GROUP + "/min-available": "3"}}),
        (None, {"annotations": {G + "name": "g", G + "min-available": "3"}}),
        (kinds.UPSTREAM_POD_GROUPS, {"labels": {"scheduling.x-k8s.io/pod-group": "g"}}),
    ],
    ids=["pod group", "old labels", "annotations", "upstream pod group"],
)
def test_a_gang_holds_nothing_until_its_minimum_exists(cluster, pod_group, declaration):
    cluster.node()
    cluster.quota("a", 3)
    if pod_group is kinds.UPSTREAM_POD_GROUPS:
        install_upstream_pod_groups(cluster)
    if pod_group:
        metadata = {"name": "g", "namespace": "default"}
        cluster.create(pod_group, {"metadata": metadata, "spec": {"minMember": 3}})
    cluster.pods("g", 2, "a", **declaration)
    cluster.wait_reason("g-0", "GangIncomplete", saying="2 of the 3")
    wait_for(
        lambda: (cluster.amounts("a", "request"), cluster.used("a")), ({"cpu": "2"}, {"cpu": "0"})
    )
    cluster.pod("g-2", "a", **declaration)
    cluster.wait_running("g", 3)


def test_gangs_of_a_group_start_together_and_their_pod_groups_say_so(cluster):
    cluster.node()
    cluster.quota("a", 2)
    cluster.quota("b", 0, 1)

    def phases():
        return [each.get("status", {}).get("phase") for each in cluster.list(kinds.POD_GROUPS)]

    for name, quota in (("master", "a"), ("worker", "b")):
        group = {G + "groups": '["default/master","default/worker"]'}
        cluster.pod_group(name, 2, annotations=group)
        cluster.job(name, quota, 2, gang=name)
    wait_for(phases, ["PreScheduling"] * 2)
    cluster.wait_reason(cluster.wait_gated("", 4)[0], saying="quota b's max")
    cluster.edit_quota("b", max=2)
    cluster.wait_running("", 4)
    wait_for(phases, ["Running"] * 2)


def test_one_whole_gang_goes_and_the_other_is_untouched(cluster):
    lend(cluster, 8, owners_min=2)
    gang(cluster, "g", 4, "b", gpu=1)
    gang(cluster, "h", 4, "b", gpu=1)
    members = cluster.wait_running("", 8)
    cluster.pod("owner", "a", gpu=2)
    cluster.wait_running("owner")
    cluster.wait_reason(cluster.wait_gated("", 4)[0], saying="for 4 pods of gang")
    assert sorted(cluster.evictions()) in (members[:4], members[4:])


def test_a_gang_is_not_broken_up_to_suit_its_budget(cluster):
    lend(cluster, 4, owners_min=2)
    gang(cluster, "g", 4, "b", gpu=1)
    cluster.wait_running("g", 4)
    cluster.budget("training", {"app": "g"}, minAvailable=3, allows=1)
    cluster.pod("owner", "a", gpu=1)
    cluster.wait_reason("owner", "ReclaimDeadline", saying="default/training")
    assert cluster.evictions() == []


def test_elastic_members_go_singly_and_then_the_gang_whole(cluster):
    lend(cluster, 6, owners_min=6)
    gang(cluster, "g", 7, "b", minimum=4, gpu=1)
    cluster.wait_running("g", 6)
    cluster.pod("owner-1", "a", gpu=2)
    cluster.wait_running("owner")
    assert (len(cluster.wait_running("g", 4)), len(cluster.evictions())) == (4, 2)
    cluster.pod("owner-2", "a", gpu=1)
    cluster.wait_running("owner", 2)
    cluster.wait_reason(cluster.wait_gated("g", 7)[0])
    assert len(cluster.evictions()) == 6


def test_a_gang_within_its_share_reclaims_once_and_larger_ones_not_at_all(cluster):
    cluster.node(cpu=8)
    cluster.quota("a", 4)
    cluster.quota("b", 4)
    for name in "wxyz":
        gang(cluster, f"a-{name}", 2, "a")
    cluster.wait_running("a-", 8)
    for size in (6, 5, 4, 3):
        cluster.job(f"of{size}", "b", size, gang=f"of{size}", gang_size=size)
        wait_for(lambda size=size: len(cluster.states(f"of{size}")), size)
    cluster.wait_running("of4", 4)
    for name in cluster.wait_gated("a-", 4) + cluster.wait_gated("of", 14):
        cluster.wait_reason(name)
    victims = cluster.evictions()
    assert (len(victims), len({name[:3] for name in victims})) == (4, 2)


def test_a_gang_that_fits_the_quota_but_not_the_nodes_lets_a_single_pod_by(cluster):
    for node in cluster.nodes(3, gpu=8)[:2]:
        cluster.pod(f"other-{node}", gpu=1, on=node)
    cluster.wait_running("other", 2)
    cluster.quota("a", {"gpu": 22}, {"gpu": 22})
    cluster.job("g", "a", 2, gpu=8, gang="g", gang_size=2)
    members = cluster.wait_gated("g", 2)
    cluster.wait_reason(members[0], "NoNode")
    cluster.pod("single", "a", gpu=8)
    cluster.wait_running("single")
    wait_for(lambda: cluster.used("a"), {"nvidia.com/gpu": "8"})
    assert cluster.gated() == members


def test_a_replacement_rejoins_its_running_gang(cluster):
    cluster.node()
    cluster.quota("a", 4)
    member = {"gang": "g", "gang_size": 4}
    cluster.pods("g", 4, "a", **member)
    cluster.wait_running("g", 4)
    for name in ("g-0", "g-1"):
        cluster.delete_pod(name)
        cluster.wait_gone(name)
    cluster.pod("g-4", "a", **member)
    wait_for(cluster.running, ["g-2", "g-3", "g-4"])


def test_a_gang_that_is_not_placed_in_time_gives_its_room_back(cluster):
    cluster.node()
    cluster.quota("a", 2, 2)
    cluster.pod_group("slow", 2, scheduleTimeoutSeconds=1)
    cluster.job("slow", "a", 2, gang="slow", spec=UNPLACEABLE)
    wait_for(lambda: len(cluster.events(reason="GangTimeout")) >= 2)
    cluster.pod("next", "a", cpu=2)
    cluster.wait_running("next")
