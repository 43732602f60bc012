from itertools import pairwise

import pytest

from quotagate.api.keys import REFRESHED_AT
from quotagate.service.controllers.eviction.refreshes import Refreshes
from tests.support.manifests.notices import NOTICE, files


def pod(uid, node="node", volume=NOTICE):
    return {"metadata": {"uid": uid}, "spec": {"nodeName": node, "volumes": [volume]}}


@pytest.mark.parametrize(
    ("volume", "is_refreshed"),
    [
        (NOTICE, True),
        (files("metadata.annotations"), True),
        ({"projected": {"sources": [{"configMap": {"name": "other"}}, NOTICE]}}, True),
        # As the token volume of nearly every pod has.
        ({"projected": {"sources": [files("metadata.namespace")]}}, False),
        ({"projected": {"sources": None}}, False),
        ({"downwardAPI": {"items": [{"path": "cpu", "resourceFieldRef": {}}]}}, False),
        ({"emptyDir": {}}, False),
    ],
)
def test_only_a_pod_that_mounts_the_notice_is_refreshed(volume, is_refreshed):
    refreshes = Refreshes()
    refreshes.start(pod("a", volume=volume), 100)
    assert bool(refreshes.get("a")) == is_refreshed


def test_a_pod_is_changed_twice_and_left_as_it_was():
    refreshes = Refreshes()
    refreshes.start(pod("a"), 100)
    seen = []
    while refresh := refreshes.get("a"):
        seen.append((refresh.at, refresh.annotations))
        refreshes.done("a", refresh.at)
    assert seen == [(102, {REFRESHED_AT: "1970-01-01T00:01:42Z"}), (104, {REFRESHED_AT: None})]


def test_the_pods_of_one_node_take_turns_and_do_not_delay_another_nodes():
    refreshes = Refreshes()
    for uid in "abcdefgh":
        refreshes.start(pod(uid), 100)
    refreshes.start(pod("elsewhere", "other"), 100)
    times = [refreshes.get(uid).at for uid in "abcdefgh"]
    assert all(0.25 <= later - earlier <= 0.5 for earlier, later in pairwise(times))
    assert times[0] == refreshes.get("elsewhere").at == 102


def test_plans_that_come_and_go_do_not_put_the_turns_off():
    refreshes = Refreshes()
    for step in range(100):
        for uid in "abcdefgh":
            refreshes.start(pod(uid), 100 + step / 10)
    assert max(refreshes.get(uid).at for uid in "abcdefgh") <= 110 + 2 + 8 * 0.5
