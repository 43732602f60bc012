import random

import pytest

from quotagate.engine.model.objects import Stage
from quotagate.engine.model.selectors import ANYWHERE
from tests.engine.stage import Play

SIZE = {"gpu": 8, "cpu": 8}


def free_on(play, node):
    pods = [pod for pod in play.pods.values() if pod.node == node]
    return {r: size - sum(pod.requests.get(r, 0) for pod in pods) for r, size in SIZE.items()}


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("pack", [("gpu",), ("gpu", "cpu")])
def test_a_pod_is_steered_to_the_fullest_node_with_room_as_pods_and_nodes_come_and_go(seed, pack):
    rng, play, steered = random.Random(seed), Play(*[SIZE] * 6, pack=pack), 0
    play.quota("a", {"gpu": 0, "cpu": 0})
    for step in range(80):
        if rng.random() < 0.1:
            # It comes back under another name, in the place of the old one.
            gone = play.nodes.pop(rng.choice(list(play.nodes))).name
            play.engine.remove_node(gone)
            play.node(f"new{step}", SIZE)
            play.delete(*(name for name, pod in list(play.pods.items()) if pod.node == gone))
        if play.pods and rng.random() < 0.4:
            play.delete(rng.choice(list(play.pods)))
        need = {r: rng.randint(1, 4) for r in rng.choice([("gpu",), ("gpu", "cpu")])}
        free = {node: free_on(play, node) for node in play.nodes}
        roomy = [node for node in free if all(free[node][r] >= n for r, n in need.items())]
        if not roomy:
            continue
        play.add(f"p{step}", "a", need)
        (release,) = filter(None, play.engine.decide(play.now))
        left = {node: [free[node][r] for r in pack if r in need] for node in roomy}
        assert left[release.prefer_node] == min(left.values())
        # The scheduler is free to choose another.
        play.change(f"p{step}", stage=Stage.RUNNING, node=rng.choice(roomy))
        steered += 1
    assert steered > 20


def steered_to(play, size, **fields):
    play.add(f"p{len(play.pods)}", "a", size, **fields)
    (release,) = filter(None, play.engine.decide(play.now))
    return release.prefer_node


def test_by_default_devices_are_packed_while_a_quota_names_them():
    play = Play(SIZE, SIZE)
    play.add("first", None, {"gpu": 1, "cpu": 1}, on="n1")
    play.quota("a", {"cpu": 0})
    assert steered_to(play, {"gpu": 1}) is None
    play.delete("p1")
    play.quota("b", {"gpu": 0})
    assert play.engine.packed == ("gpu",)
    assert (steered_to(play, {"gpu": 1}), steered_to(play, {"cpu": 1})) == ("n1", None)
    play.engine.remove_quota("b")
    assert steered_to(play, {"gpu": 1}) is None


def test_a_pod_with_preferences_of_its_own_is_left_alone():
    play = Play(SIZE, SIZE)
    play.quota("a")
    assert steered_to(play, 1, placement=ANYWHERE._replace(has_preferences=True)) is None
