import pytest

from tests.engine.stage import Play

DAY = 24 * 3600


def seesaw(rounds, apart=60, finishes=False):
    """Each round, a takes its share from b and loses it to c's guarantee. Then a asks again."""
    play = Play(2)
    for name, minimum in {"a": 0, "b": 0, "c": 2}.items():
        play.quota(name, minimum)
    for number in range(rounds):
        play.add_many(f"b{number}-", 2, "b", on="n0")
        play.add(f"a{number}", "a")
        assert play.wait(apart).running("a") == [f"a{number}"]
        play.add("c", "c", 2)
        assert play.wait(1).running() == ["c"]
        play.delete("c")
        if finishes:
            play.add("brief", "a", on="n0")
            play.delete("brief")
    play.add_many("b", 2, "b", on="n0")
    play.add("a", "a")
    return play.settle()


def test_pods_that_won_room_and_lost_it_three_times_evict_nobody_for_a_day():
    play = seesaw(3)
    assert play.wait(DAY - 60).gated() == ["a"]
    assert "won room and lost it 3 times" in play.why("a").message
    assert play.wait(60).running("a") == ["a"]


@pytest.mark.parametrize(
    "story", [{"rounds": 2}, {"rounds": 4, "apart": 3600}, {"rounds": 4, "finishes": True}]
)
def test_few_slow_or_fruitful_rounds_are_no_seesaw(story):
    assert seesaw(**story).running("a") == ["a"]


def test_an_edit_of_the_quota_ends_the_pause():
    play = seesaw(3)
    play.quota("a", 0, 999)
    assert play.settle().running("a") == ["a"]


def test_many_pods_lost_at_once_are_one_round():
    play = Play(8)
    for name, minimum in {"a": 0, "b": 0, "c": 8}.items():
        play.quota(name, minimum)
    play.add_many("b", 8, "b", on="n0")
    play.add_many("a", 4, "a")
    assert len(play.wait(60).running("a")) == 4
    for number in range(8):
        play.add(f"c{number}", "c")
        play.wait(10)
    play.delete(*play.running("c"))
    play.add_many("b", 8, "b", on="n0")
    play.add("again", "a")
    assert play.settle().running("a") == ["again"]
