"""A pool's nodes are its own, and its pods run nowhere else."""

import pytest

from quotagate.engine.model.objects import Pod
from tests.engine.strict import MINUTE, StrictPlay, selecting


def cluster():
    play = StrictPlay(reclaim_delay=30)
    play.node("pooled", 8, labels={"pool": "lab"})
    play.node("other", 8)
    pool = {"pool_capacity": {"gpu": 8}, "pool_nodes": selecting(pool="lab").node_selector}
    play.quota("lab", 8, is_parent=True, tree="lab", **pool)
    play.quota("ci", 8, parent="lab", tree="lab")
    play.quota("ads", 8)
    return play


@pytest.mark.parametrize("preemptible", [True, False])
def test_another_trees_pod_gives_way_on_its_nodes_whatever_its_label(preemptible):
    play = cluster()
    play.add("squatter", "ads", on="pooled", preemptible=preemptible)
    play.add("mine", "ci", 8)
    assert (play.wait(2 * MINUTE).running(), play.evicted) == (["mine"], ["squatter"])


def test_its_pod_cannot_name_a_node_outside_it():
    play = cluster().settle()

    def is_admitted(node):
        pod = Pod(node, "ns", node, {"gpu": 1}, {"gpu": 1}, quota="ci", node=node)
        return play.engine.reserve(pod, play.now) is not None

    assert [*map(is_admitted, ("other", "missing", "pooled"))] == [False, False, True]


def test_nobody_is_evicted_to_put_another_trees_pod_on_its_nodes():
    play = cluster()
    play.quota("web")
    play.add("squatter", "web", 8, on="pooled")
    play.add("ads", "ads", 8, placement=selecting(pool="lab"))
    assert play.wait(10 * MINUTE).evicted == []
