"""Room that is held for a workload that others keep passing."""

import pytest

from quotagate.engine.model.decisions import Reason
from tests.engine.stage import Play


@pytest.mark.parametrize("maximum", [8, 100])
def test_room_is_held_for_a_gang_that_small_pods_keep_passing(maximum):
    play = Play(8)
    play.quota("a", 8, maximum)
    for minute in range(40):
        if minute == 3:
            play.gang("g", 8, "a")
        play.add(f"s{minute}", "a")
        play.wait(60)
        play.delete(*(n for n in play.running("s") if play.pods[n].since <= play.now - 600))
        if play.settle().running("g"):
            break
    assert len(play.running("g")) == 8
    assert minute <= 3 + 5 + 10
    assert play.evicted == []


def hold_in_vain():
    """`large` has begun to hold 4 idle GPUs, and `service` keeps the other 4."""
    play = Play(8)
    play.quota("a", 8)
    play.add("service", "a", 4)
    play.add("large", "a", 8)
    return play.wait(300)


def test_a_hold_that_gathers_nothing_lapses_and_lets_small_pods_pass():
    play = hold_in_vain()
    play.add("small", "a")
    assert play.settle().why("small").reason is Reason.ROOM_HELD
    assert "ns/large" in play.why("small").message
    assert play.wait(1200).running() == ["service", "small"]


def test_a_hold_that_ran_out_keeps_nothing_idle_while_the_same_pods_are_in_its_way():
    play = hold_in_vain().wait(1200)
    for hour in range(23):
        play.wait(3600).add(f"small{hour}", "a")
        assert play.settle().running("small") == [f"small{hour}"]
        play.delete(f"small{hour}")
    play.wait(3600).add("late", "a")
    assert play.settle().why("late").reason is Reason.ROOM_HELD


def test_a_hold_that_ran_out_comes_back_once_a_pod_that_outlasted_it_ends():
    play = hold_in_vain().wait(1200)
    play.wait(3600).add("first", "a")
    play.settle().delete("service")
    play.settle().add("second", "a")
    assert play.settle().why("second").reason is Reason.ROOM_HELD
    play.delete("first")
    assert play.settle().running() == ["large"]


def test_a_hold_that_ran_out_comes_back_once_a_node_grows():
    play = hold_in_vain().wait(1200)
    play.wait(3600).add("first", "a")
    play.settle().node("n0", 12)
    play.settle().add("second", "a")
    assert play.settle().why("second").reason is Reason.ROOM_HELD
    play.delete("first")
    assert play.settle().running() == ["large", "service"]


def test_holds_that_cannot_gather_do_not_take_turns_at_keeping_a_borrower_out():
    play = Play(8)
    for name in "ab":
        play.quota(name, 4)
        play.add(f"service-{name}", name, 2)
    for name in "ab":
        play.wait(600).add(f"large-{name}", name, 6)
    play.quota("c")
    play.wait(3600)
    for hour in range(12):
        play.wait(3600).add(f"loan{hour}", "c")
        assert play.settle().running("loan") == [f"loan{hour}"]
        play.delete(f"loan{hour}")


def test_a_hold_beyond_its_share_does_not_delay_a_pod_within_its_own():
    play = Play(8)
    play.quota("a", 0)
    play.quota("b", 6)
    play.add("b0", "b", 4)
    play.settle().add("large", "a", 8)
    play.wait(300).add("b1", "b", 2)
    assert play.settle().running() == ["b0", "b1"]


def test_a_quota_can_be_deleted_while_room_is_held_for_its_pod():
    play = Play(8)
    play.quota("a", 8)
    play.add("small", "a", 4)
    play.add("large", "a", 8)
    assert "held for it" in play.wait(300).why("large").message
    play.engine.remove_quota("a")
    assert play.settle().why("large").reason is Reason.UNKNOWN_QUOTA


def test_no_room_is_held_for_a_pod_that_needs_what_another_quota_keeps():
    play = Play(6)
    play.quota("keeper", 4, lend=False)
    play.quota("a", 2)
    play.quota("b")
    play.add("large", "a", 4)
    play.wait(600)
    play.add("small", "b", 2)
    assert play.settle().running() == ["small"]
