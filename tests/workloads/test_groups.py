"""Subgroups and topologies in the PodGroups of Volcano and KAI."""

import pytest

from quotagate.common.errors import InputError
from quotagate.workloads import keys
from quotagate.workloads.groups import read_group, read_layers
from tests.support.manifests.owners import job
from tests.support.states import empty_state, state_with
from tests.workloads.watching import pod, stored

RACK = "example.com/rack"


def read(**spec):
    return read_group({"metadata": {"namespace": "n", "name": "g"}, "spec": spec})[1]


def outline(spec):
    return spec.min_members, [role[:2] for role in spec.roles]


def test_volcanos_subgroups_raise_the_minimum():
    def policy(task, size, least):
        selector = {"matchLabels": {keys.VOLCANO_TASK: task} if task else {"app": "x"}}
        return {"subGroupSize": size, "minSubGroups": least, "labelSelector": selector}

    by_task = read(minMember=2, subGroupPolicy=[policy("a", 2, 2), policy("b", 3, 1)])
    assert outline(by_task) == (7, [("a", 4), ("b", 3)])
    assert outline(read(minMember=2, subGroupPolicy=[policy(None, 4, 2)])) == (8, [])
    assert outline(read(minMember=9, subGroupPolicy=[policy("a", 2, 2)])) == (9, [])
    with pytest.raises(InputError, match=r"spec\.subGroupPolicy: a gang has at most"):
        read(subGroupPolicy=[policy("a", 1000, 1000)])


def test_kais_subgroups_count_from_their_leaves():
    leaves = [{"name": name, "parent": "all", "minMember": n} for name, n in (("a", 4), ("b", 2))]
    assert outline(read(subGroups=[{"name": "all"}, *leaves])) == (6, [("a", 4), ("b", 2)])
    assert outline(read(subGroups=[{"name": "all", "minSubGroup": 1}, *leaves])) == (2, [])


def topology_of(spec, *topologies):
    workloads = empty_state().workloads
    workloads.set_layers(
        {n: label for each in topologies for n, label in read_layers(each).items()}
    )
    return next((each[:2] for each in workloads.amended("n/g", spec).topologies), None)


def test_a_tier_of_volcanos_is_a_node_label_where_its_hyper_nodes_show_one():
    discovered = {
        "metadata": {"labels": {"volcano.sh/network-topology-source": "label"}},
        "spec": {"tier": 1, "tierName": RACK},
    }
    selector = {"labelMatch": {"matchLabels": {RACK: "r1"}}}
    by_label = {"spec": {"tier": 1, "members": [{"type": "Node", "selector": selector}]}}
    by_name = {"spec": {"tier": 1, "members": [{"selector": {"exactMatch": {"name": "n1"}}}]}}
    hard = read(networkTopology={"highestTierAllowed": 1})
    soft = read(networkTopology={"mode": "soft", "highestTierName": RACK})
    assert topology_of(hard, discovered) == topology_of(hard, by_label) == (RACK, True)
    assert topology_of(soft, discovered) == (RACK, False)
    assert topology_of(hard, by_name) is None


def test_a_level_of_kais_is_read_from_its_topology():
    levels = {"metadata": {"name": "t"}, "spec": {"levels": [{"nodeLabel": RACK, "alias": "rack"}]}}
    required = read(topologyConstraint={"topology": "t", "requiredTopologyLevel": "rack"})
    preferred = read(topologyConstraint={"topology": "t", "preferredTopologyLevel": RACK})
    assert [topology_of(s, levels) for s in (required, preferred)] == [(RACK, True), (RACK, False)]


def test_kais_group_counts_where_it_is_a_gang_and_we_know_of_none():
    parent = stored(job("j", 2, distributed=True))
    manifests = [
        pod("three", annotations={keys.KAI_GROUP: "three"}),
        pod("one", annotations={keys.KAI_GROUP: "one"}),
        pod("owned", parent=parent, annotations={keys.KAI_GROUP: "three"}),
    ]
    kind = {"apiVersion": "scheduling.run.ai/v2alpha2", "kind": "PodGroup"}
    groups = [
        kind | {"metadata": {"name": name}, "spec": {"minMember": members}}
        for name, members in (("three", 3), ("one", 1))
    ]
    pods = state_with([parent, *manifests, *groups]).pods.by_uid.values()
    assert [each.gang for each in pods] == ["three", None, "Job/j"]
