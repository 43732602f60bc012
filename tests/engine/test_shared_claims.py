"""A claim that several pods use is charged once."""

import random

import pytest

from quotagate.engine.model.decisions import Evict, Reason
from quotagate.engine.model.objects import SharedClaim, Stage
from quotagate.engine.model.terms import Terms
from tests.engine.stage import Play
from tests.engine.strict import StrictPlay, selecting


def using(name, size):
    claim = SharedClaim(f"ns/{name}", {"gpu": size}, {"gpu": size})
    return {"size": {}, "shared_claims": (claim,)}


def test_a_claim_is_charged_once_and_passes_on_until_its_last_pod_has_gone():
    play = Play(8)
    play.quota("a", 4, 4)
    play.add_many("user", 3, "a", **using("c", 4))
    play.add("extra", "a")
    for name in ("user0", "user2", "user1"):
        assert (play.settle().gated(), play.used("a")) == (["extra"], 4)
        play.delete(name)
    assert (play.settle().gated(), play.used("a")) == ([], 1)


def test_no_user_starts_while_the_claim_does_not_fit():
    play = Play(8)
    play.quota("a", 4, 4)
    play.add("first", "a", on="n0")
    play.add("early", "a", veto="held", **using("c", 4))
    play.add("late", "a", **using("c", 4))
    play.gang("g", 3, "a", **using("c", 4))
    assert play.settle().running() == ["first"]
    assert play.why("late").reason is play.why("g-2").reason is Reason.AT_MAX
    play.delete("first")
    assert (play.settle().gated(), play.used("a")) == (["early"], 4)


def test_a_claim_cannot_pass_to_a_quota_that_has_no_room_for_it():
    play = Play(8)
    play.quota("a", 4, 4)
    play.quota("b", 1, 1)
    play.add("bearer", "a", **using("c", 4))
    play.add("rider", "b", **using("c", 4))
    assert play.settle().gated() == ["rider"]


@pytest.mark.parametrize("delay", [0, 30])
@pytest.mark.parametrize("lingers", [False, True])
def test_a_reclaim_evicts_every_user_and_the_owners_pods_then_share_theirs(delay, lingers):
    play = Play(4, reclaim_delay=delay)
    play.lingers = lingers
    play.quota("a", 4, 4)
    play.quota("b")
    play.add_many("b", 3, "b", on="n0", **using("theirs", 4))
    play.add_many("a", 2, "a", **using("ours", 4))
    assert play.wait(40).evicted == ["b0", "b1", "b2"]
    for name in play.evicted if lingers else ():
        assert play.settle().running("a") == []
        play.delete(name)
    assert (play.settle().running(), play.used("a"), play.used("b")) == (["a0", "a1"], 4, 0)


def test_nobody_is_evicted_if_one_user_cannot_be():
    play = Play(4)
    play.quota("a", 4)
    play.quota("b")
    play.add("b0", "b", on="n0", **using("c", 4))
    play.add("b1", "b", on="n0", preemptible=False, **using("c", 4))
    play.add("owner", "a")
    assert play.wait(60).evicted == []


@pytest.mark.parametrize("seed", range(20))
def test_the_books_count_each_claim_in_use_once_and_never_pass_a_max(seed):
    rng = random.Random(seed)
    play = Play(8, reclaim_delay=rng.choice([0, 3]))
    play.quota("a", 4, 6)
    play.quota("b", 4, 6)
    for step in range(40):
        quota, size = rng.choice("ab"), rng.randint(1, 3)
        if play.pods and rng.random() < 0.35:
            play.delete(rng.choice(sorted(play.pods)))
        elif rng.random() < 0.3:
            play.add(f"p{step}", quota, size, priority=rng.randint(0, 1))
        elif rng.random() < 0.2:
            play.gang(f"g{step}", 2, quota, **using(f"{quota}{size}", size))
        else:
            play.add(f"p{step}", quota, priority=rng.randint(0, 1), **using(f"{quota}{size}", size))
        play.wait(2)
        for name in "ab":
            pods = [pod for pod in play.pods.values() if pod.quota == name and pod.node]
            claims = {each.key: each.charge["gpu"] for pod in pods for each in pod.shared_claims}
            held = sum(claims.values()) + sum(pod.charge.get("gpu", 0) for pod in pods)
            assert play.used(name) == held <= 6


def test_a_claim_is_charged_while_it_passes_from_a_leaving_pod_to_a_waiting_one():
    play = StrictPlay({"cpu": 4, "gpu": 16})
    play.quota("a", {"cpu": 8, "gpu": 8}, {"cpu": 100, "gpu": 8})
    user = {**using("c", 4), "size": {"cpu": 4}}
    play.add("old", "a", on="n0", grace=600, **user)
    play.terminate("old")
    play.add("new", "a", **user)
    play.settle().add("x", "a", 4, on="n0", grace=600)
    play.terminate("x")
    play.add("y", "a", 4)
    assert (play.settle().running(), play.used("a")) == (["old", "x"], 8)
    assert play.wait(1300).running() == ["new", "y"]


def test_its_other_users_wait_while_the_one_that_pays_for_it_has_no_node():
    play = StrictPlay(0, capacity={"gpu": 8})
    play.quota("a", 4)
    play.unplaceable = {"user0"}
    play.add_many("user", 2, "a", **using("c", 4))
    assert play.wait(60).gated() == ["user1"]
    assert "ns/user0, which is next" in play.why("user1").message
    play.unplaceable = set()
    play.node("new", 4)
    assert play.wait(60).gated() == []


@pytest.mark.parametrize("grace_ended", [-30, 600], ids=["terminating", "stuck"])
def test_the_last_user_on_a_node_keeps_the_devices_until_the_next_has_a_node(grace_ended):
    play = Play(4)
    play.node("cordoned", 8, usable=False)
    play.quota("a", 12)
    play.add("last", "a", on="n0", grace_ends=play.now - grace_ended, **using("c", 4))
    stage = Stage.UNSCHEDULABLE if grace_ended < 0 else Stage.GATED
    nowhere = selecting(zone="none")
    play.add("next", "a", stage=stage, since=play.now - 3600, placement=nowhere, **using("c", 4))
    play.add("other", "a", 4)
    assert "other" in play.settle().gated()


def test_a_claims_devices_stay_taken_on_their_node_while_a_user_with_no_node_leaves_too():
    play = Play(2, 2)
    play.node("n1", 2, usable=False)
    play.quota("a", 4)
    play.quota("b")
    play.add("unplaced", "b", stage=Stage.UNSCHEDULABLE, **using("c", 2))
    play.add("placed", "b", on="n0", **using("c", 2))
    play.engine.set_terms("b", Terms(drain=True))
    assert sum(isinstance(each, Evict) for each in play.engine.decide(play.now)) == 2
    play.add("next", "a")
    assert play.settle().gated() == ["next"]
    play.delete("placed", "unplaced")
    assert play.settle().gated() == []
