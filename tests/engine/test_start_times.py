import random

import pytest

from quotagate.common.steps import at_once
from quotagate.engine.model.objects import Flavor
from quotagate.engine.model.selectors import NODE_NAME, Placement, Requirement
from quotagate.engine.model.terms import Terms
from tests.engine.stage import START, Play
from tests.engine.strict import StrictPlay

HOUR = 3600


def full_quota(*limits):
    play = Play(len(limits))
    play.quota("a", len(limits))
    for number, limit in enumerate(limits):
        play.add(f"old{number}", "a", max_run_time=limit, grace=0)
    return play.settle()


def start_times(play):
    firsts = (pods[0].uid for pods in at_once(play.engine.queue("a")))
    return {uid: play.why(uid).starts_by for uid in firsts}


def hours(play):
    found = start_times(play).values()
    return [at and round((at - START) / HOUR, 1) for at in found]


def test_each_pod_in_a_line_gets_its_own_time_and_those_too_far_back_are_told_that_it_is_unknown():
    play = full_quota(HOUR, 3 * HOUR)
    play.add_many("new", 30, "a", max_run_time=4 * HOUR, grace=0)
    assert hours(play.settle())[:5] == [1, 3, 5, 7, 9]
    assert "nothing else takes the room first" in play.why("new1").message
    assert play.why("new19").starts_by and not play.why("new20").starts_by
    assert "start time is unknown: it depends on the workloads ahead" in play.why("new20").message
    for group in play.engine.waiting_groups("a"):
        assert len({play.why(uid) for uid in group}) == 1


def test_the_next_in_line_takes_the_hold_over_and_counts_on_the_pod_that_just_started():
    play = full_quota(HOUR, 9 * HOUR)
    for name, limit in (("first", HOUR), ("second", 2 * HOUR), ("like-first", HOUR)):
        play.add(name, "a", max_run_time=limit, grace=0)
    assert hours(play.wait(HOUR + 10)) == [2, 4]
    assert "Room is held for it" in play.why("second").message


def test_behind_a_workload_with_no_limit_or_of_another_size_the_time_is_unknown():
    play = full_quota(HOUR)
    play.add_many("endless", 2, "a")
    assert hours(play.settle()) == [1, None]
    play = full_quota(HOUR, HOUR)
    play.add("large", "a", 2, max_run_time=HOUR)
    play.add("small", "a", max_run_time=HOUR)
    assert hours(play.settle()) == [1, None]


def test_a_pod_with_a_limit_that_waits_for_pods_without_one_is_told_so():
    play = full_quota(None)
    play.add("limited", "a", max_run_time=HOUR)
    assert (
        "unknown: it depends on pods with no run-time limit" in play.settle().why("limited").message
    )


@pytest.mark.parametrize("seed", range(40))
def test_no_time_in_a_line_is_missed_though_pods_end_early(seed):
    rng = random.Random(seed)
    size, gang = rng.choice([1, 2, 3]), rng.choice([1, 1, 2])
    play = Play(*(rng.randint(size, 8) for _ in range(3)))
    play.quota("a", 0, rng.choice([2 * size, 3 * size, 100]))
    play.quota("b", 0)

    def limit():
        return {"max_run_time": rng.randint(1, 9) * HOUR, "grace": 0}

    play.add("other", "b", **limit())
    for number in range(24):
        if gang > 1:
            play.gang(f"g{number}", gang, "a", size, **limit())
        else:
            play.add(f"p{number}", "a", size, **limit())
        play.wait(1)
    promises = set()
    while play.gated():
        promises |= {(uid, at) for uid, at in start_times(play).items() if at}
        if rng.random() < 0.2 and gang == 1:
            play.delete(rng.choice(play.running()))
        coming = [at - play.now for _, at in promises if at > play.now]
        play.wait(min([*coming, 3 * HOUR]))
        assert not [(uid, at) for uid, at in promises if at <= play.now and uid in play.gated()]
    assert len({uid for uid, _ in promises}) > 1


def test_a_time_is_withdrawn_when_the_pod_that_it_rests_on_cannot_be_stopped():
    play = StrictPlay(1)
    play.quota("a", 1)
    play.add("old", "a", on="n0", max_run_time=600, labels={"app": "old"})
    play.budget("old", app="old")
    play.add("next", "a")
    assert play.settle().why("next").starts_by is not None
    assert play.wait(600).refused == ["old"]
    assert play.why("next").starts_by is None


@pytest.mark.parametrize("is_terminating", [True, False])
def test_another_teams_slow_pod_does_not_put_a_start_time_off(is_terminating):
    play = StrictPlay(8, 1)
    play.quota("a", 8, 8)
    play.quota("b")
    slow = {"grace_ends": play.now + 24 * HOUR} if is_terminating else {"max_run_time": 20}
    play.add("slow", "b", on="n1", grace=24 * HOUR, **slow)
    play.add("run", "a", 4, on="n0", max_run_time=60, grace=0)
    play.add("large", "a", 8, max_run_time=600)
    play.wait(1).add("small", "a", 4, max_run_time=8 * HOUR)
    assert play.settle().why("large").starts_by == START + 60
    assert play.wait(60).running("large") and play.gated() == ["small"]


def test_a_start_time_is_not_traded_for_a_slow_pods_later_room():
    play = StrictPlay(4, 4, reclaim_deadline=None)
    play.quota("a", 8)
    play.quota("b")
    play.add("own", "a", 4, on="n0", max_run_time=600, grace=0)
    play.add("slow", "b", 4, on="n1", grace=HOUR, preemptible=False)
    play.add("next", "a", 4, max_run_time=600)
    play.wait(60).terminate("slow")
    assert play.wait(60).why("next").starts_by == START + 600


def test_a_slow_plan_in_one_flavor_does_not_hide_a_quick_one_in_the_next():
    play = StrictPlay(reclaim_deadline=None)
    play.quota("a", 12)
    play.quota("b")
    for cost, model in enumerate(("old", "new")):
        play.engine.set_flavor(Flavor(model, "gpu", (("model", model),), cost))
    for node, model in (("n0", "old"), ("n1", "old"), ("n2", "new")):
        play.node(node, 4, labels={"model": model})
    play.budget("shield", app="borrower")
    play.add("own", "a", 4, on="n0", max_run_time=600, grace=0)
    play.add("slow", "b", 4, on="n1", grace=HOUR, preemptible=False)
    play.add("borrower", "b", 4, on="n2", grace=0, labels={"app": "borrower"})
    play.add("next", "a", 4, max_run_time=600)
    play.wait(60).terminate("slow")
    assert play.wait(60).why("next").starts_by == START + 600
    play.remove_budget("shield")
    assert play.wait(60).pods["next"].node == "n2"


def test_a_members_later_pod_does_not_use_up_the_max_that_its_start_time_needs():
    play = Play(4)
    play.quota("a", 4)
    play.engine.set_terms("a", Terms(members_by="user", member_max={"gpu": 3}))
    play.add("old", "a", 2, labels={"user": "bob"}, max_run_time=HOUR, grace=0)
    play.settle().add("first", "a", 3, labels={"user": "ann"})
    assert play.settle().why("first").starts_by
    play.add("later", "a", 1, labels={"user": "ann"})
    assert "held for its earlier workload" in play.settle().why("later").message
    assert play.wait(HOUR + 20).running() == ["first"]
    play.delete("first")
    assert play.settle().running() == ["later"]


def only_on(*nodes):
    return Placement(affinity=((Requirement(NODE_NAME, "In", nodes),),))


def test_an_older_hold_does_not_move_onto_the_node_of_a_sooner_start_time():
    play = StrictPlay(2, 3, 8)
    for team in ("a", "b", "c", "d"):
        play.quota(team)
    play.add("long", "c", 2, on="n0", max_run_time=10 * HOUR, grace=0)
    play.add("short", "c", 1, on="n1", max_run_time=HOUR, grace=0)
    play.add("endless", "d", 2, on="n1", grace=0)
    play.add("older", "a", 2, placement=only_on("n0", "n1"))
    play.wait(1).add("younger", "b", 1, placement=only_on("n1"))
    assert play.settle().why("older").starts_by == START + 10 * HOUR
    assert play.why("younger").starts_by == START + HOUR
    play.engine.set_terms("d", Terms(max_run_time=5 * HOUR))
    assert play.settle().why("younger").starts_by == START + HOUR


@pytest.mark.parametrize("sooner", ["old", "new"])
def test_a_pod_that_accepts_two_flavors_is_promised_the_one_that_is_free_first(sooner):
    play = Play()
    play.quota("a", 4, 100)
    for model in ("old", "new"):
        play.engine.set_flavor(Flavor(model, "gpu", (("model", model),)))
        play.node(model, 2, labels={"model": model})
        limit = HOUR if model == sooner else 7 * HOUR
        play.add(model, "a", 2, on=model, max_run_time=limit, grace=0)
    play.add("either", "a", 2)
    assert hours(play.settle()) == [1]
    assert play.engine.held_nodes() == {sooner}
