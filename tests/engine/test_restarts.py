"""A job that restarts itself keeps its room, within bounds."""

import random

import pytest

from quotagate.engine.cycle.restarts import HOLD_SECONDS, RENEWED_AFTER
from quotagate.engine.model.objects import GangSpec, PodTemplate, Role, Stage
from tests.engine.stage import Play

OWNER = ("job", 0)


def restarting(**quota):
    """A gang of two fills both nodes, and a later pod of its quota waits."""
    play = Play(4, 4)
    play.quota("a", 0, **quota)
    play.engine.set_restartable("job", 1)
    run(play, "old")
    play.wait(1).add("later", "a", 4)
    assert play.settle().running() == ["old0", "old1"]
    return play


def run(play, prefix, size=4, count=2, spec=None, **fields):
    spec = spec or GangSpec(2)
    fields |= {"gang": "g", "gang_spec": spec, "restarted_by": OWNER, "queued_at": 1}
    play.add_many(prefix, count, "a", size, **fields)
    return play.settle()


def fail(play, *names):
    for name in names:
        play.change(name, stage=Stage.FAILED)
        play.settle().delete(name)
    return play.settle()


@pytest.mark.parametrize("maximum", [8, None], ids=["at its max", "cluster full"])
def test_the_room_outlasts_every_pod_and_goes_to_the_new_ones(maximum):
    play = fail(restarting(maximum=maximum), "old0")
    play.change("old1", grace_ends=play.now + 30)
    play.wait(20).delete("old1")
    assert play.wait(60).running() == []
    assert "held" in play.why("later").message
    assert run(play, "new").running() == ["new0", "new1"]
    play.engine.set_restartable("job", 0)
    play.delete("new0")
    assert play.settle().running() == ["later", "new1"]


def test_new_pods_that_come_while_old_ones_stop_get_the_room():
    play = fail(restarting(), "old0")
    play.change("old1", grace_ends=play.now + 30)
    assert run(play.settle(), "new").running() == ["old1"]
    play.wait(20).delete("old1")
    assert play.settle().running() == ["new0", "new1"]


def test_one_member_that_is_made_again_gets_its_room():
    play = fail(restarting(), "old0").wait(40)
    assert run(play, "new", count=1).running() == ["new0", "old1"]


def test_a_leader_that_comes_back_first_keeps_the_room_of_its_workers():
    like = PodTemplate({"gpu": 4}, {"gpu": 4})
    spec = GangSpec(2, roles=(Role("leader", 1), Role("worker", 1, True, like)))
    play = Play(4, 4)
    play.quota("a")
    play.engine.set_restartable("job", 1)
    for attempt in ("old", "new"):
        for role in ("leader", "worker"):
            run(play, f"{attempt}-{role}", count=1, spec=spec, role=role).wait(5)
        assert play.running() == [f"{attempt}-leader0", f"{attempt}-worker0"]
        play.add(f"later-{attempt}", "a", 4)
        fail(play, *play.running())


def test_a_borrower_of_another_quota_waits_too():
    play = restarting()
    play.quota("b")
    play.delete("later")
    play.quota("a", 8)
    play.add("borrower", "b", 4)
    assert fail(play, "old0", "old1").running() == []


def test_the_room_is_given_up_in_time():
    play = fail(restarting(), "old0", "old1")
    assert play.wait(HOLD_SECONDS - 1).running() == []
    assert play.wait(1).running() == ["later"]


def test_restarts_share_one_allowance_which_a_long_run_renews():
    for calm, later_starts in ((60, True), (RENEWED_AFTER, False)):
        play = restarting()
        run(fail(play, "old0", "old1").wait(HOLD_SECONDS - 10), "new").wait(calm)
        assert play.running() == ["new0", "new1"]
        assert bool(fail(play, "new0", "new1").wait(10).running()) is later_starts


def test_restarts_do_not_carry_the_room_past_a_run_time_limit():
    play = Play(4, 4)
    play.quota("a")
    play.engine.set_restartable("job", 1)
    run(play, "old", max_run_time=100).add("later", "a", 4)
    fail(play.wait(90), "old0", "old1")
    assert run(play, "new", max_run_time=100).wait(90).running() == ["new0", "new1"]
    assert fail(play, "new0", "new1").running() == ["later"]


def test_pods_that_fail_one_after_another_do_not_put_the_end_off():
    play = fail(restarting(), "old0").wait(HOLD_SECONDS - 1)
    assert fail(play, "old1").wait(1).running() == ["later"]


@pytest.mark.parametrize("is_first", [True, False], ids=["owner first", "pods first"])
def test_nothing_is_held_for_an_owner_that_has_ended(is_first):
    play = restarting()
    if not is_first:
        fail(play, "old0")
    play.engine.set_restartable("job", 0)
    assert (fail(play, "old0") if is_first else play.settle()).running() == ["later", "old1"]


def test_nothing_is_held_for_a_member_that_succeeds_or_is_beyond_the_minimum():
    play = restarting()
    play.change("old0", stage=Stage.SUCCEEDED)
    play.settle().delete("old0")
    assert play.settle().running() == ["later", "old1"]

    play = Play(4, 4)
    play.quota("a")
    play.engine.set_restartable("job", 1)
    run(play, "old", spec=GangSpec(1)).add("later", "a", 4)
    assert fail(play, "old1").running() == ["later", "old0"]


@pytest.mark.parametrize("own_min", [0, 4])
def test_a_workload_within_its_min_does_not_wait_for_a_restart(own_min):
    play = restarting()
    play.delete("later")
    play.quota("a", own_min)
    play.quota("b", 4)
    fail(play, "old0", "old1").add("owner", "b", 4)
    assert play.settle().running() == ["owner"]


def test_an_owner_that_already_waits_gets_the_room_at_once():
    play = Play(4, 4, reclaim="off")
    play.quota("a")
    play.quota("b", 4)
    play.engine.set_restartable("job", 1)
    run(play, "old").add("owner", "b", 4)
    assert play.wait(5).gated() == ["owner"]
    assert fail(play, "old0").running() == ["old1", "owner"]


def test_a_higher_priority_of_its_own_quota_does_not_wait_either():
    play = fail(restarting(), "old0", "old1")
    play.add("urgent", "a", 4, priority=5)
    assert "urgent" in play.settle().running()


def test_what_we_evict_holds_nothing():
    play = restarting()
    play.quota("b", 4)
    play.add("owner", "b", 4)
    assert play.settle().running() == ["later", "owner"]


def test_a_member_that_exits_with_0_when_it_is_stopped_has_not_done_its_part():
    play = Play(4, 4)
    play.quota("a", 0, 8)
    run(play, "old", owner="Job/j")
    for name in ("old0", "old1"):
        play.change(name, grace_ends=play.now + 30)
    play.change("old0", stage=Stage.SUCCEEDED)
    play.engine.remove_pod("old1", play.now)
    del play.pods["old0"], play.pods["old1"]
    assert run(play, "new", count=1, owner="Job/j").running() == []


@pytest.mark.parametrize("seed", range(30))
def test_whatever_fails_and_comes_back_no_max_is_passed_and_no_room_stays_held(seed):
    chance, play = random.Random(seed), Play(4, 4, 4)
    play.lingers = True
    play.quota("a", 2, 8)
    play.quota("b", 4, 8)
    for step in range(80):
        gang, victim = chance.choice("xyz"), chance.choice([None, *play.running()])
        match chance.randrange(6):
            case 0 | 1:
                member = {"gang": gang, "gang_spec": GangSpec(2), "restarted_by": (gang, 0)}
                play.add(f"p{step}", "b" if gang == "z" else "a", 2, **member)
            case 2:
                play.add(f"p{step}", chance.choice("ab"), 2, priority=chance.randrange(2))
            case 3:
                play.engine.set_restartable(gang, int(chance.random() < 0.8))
            case 4 if victim:
                play.change(victim, grace_ends=play.now + 30)
            case 5 if victim:
                fail(play, victim)
        play.delete(*(n for n, p in play.pods.items() if 0 < (p.grace_ends or 0) <= play.now))
        play.wait(chance.choice([0, 0, 10, 100]))
        assert max(play.used("a"), play.used("b")) <= 8
    play.delete(*play.pods)
    play.wait(HOLD_SECONDS).add_many("last", 2, "a", 4)
    assert play.settle().running() == ["last0", "last1"]
    assert play.engine.figures("b").child_request["gpu"] == 0


def restart_of_a_group(chance):
    """What a LeaderWorkerSet and its StatefulSets do once a worker is deleted, in some order.

    The workers' StatefulSet may replace that pod before the group is torn down.
    """
    tear_down = [("stop", "leader"), ("gone", "leader"), ("create", "new-leader")]
    worker = [("gone", "worker")]
    if chance.random() < 0.7:
        worker += [("create", "stray-worker"), ("stop", "stray-worker"), ("gone", "stray-worker")]
    steps = [("stop", "worker")]
    while tear_down or worker:
        steps.append(chance.choice([each for each in (tear_down, worker) if each]).pop(0))
    return steps


@pytest.mark.parametrize("seed", range(200))
def test_a_group_keeps_its_room_in_whatever_order_it_is_torn_down_and_made_again(seed):
    like = PodTemplate({"gpu": 4}, {"gpu": 4})
    spec = GangSpec(2, roles=(Role("leader", 1), Role("worker", 1, True, like)))
    chance, play = random.Random(seed), Play(16)
    play.quota("a", 0, 8)
    play.engine.set_restartable("job", 1)

    def create(name):
        role = name.rpartition("-")[2]
        member = {"gang": "g", "gang_spec": spec, "restarted_by": OWNER}
        play.add(name, "a", 4, role=role, leader=role == "leader", **member)

    for name in ("leader", "worker"):
        create(name)
        play.wait(5)
    play.add("later", "a", 4)
    for step, name in restart_of_a_group(chance):
        if step == "create":
            create(name)
        elif step == "stop" and play.pods[name].node:
            play.change(name, grace_ends=play.now + 30)
        elif name in play.pods:
            play.delete(name)
        if chance.random() < 0.7:
            play.schedules = chance.random() < 0.5
            play.wait(chance.choice([0, 1]))
    play.schedules = True
    play.wait(20)
    create("new-worker")
    assert play.wait(20).running() == ["new-leader", "new-worker"]
