"""A job that may not survive an eviction is taken last."""

import pytest

from tests.engine.strict import HOUR, WEEK, StrictPlay, borrowed


@pytest.mark.parametrize(
    "other", [{"priority": 9}, {"since": 1_000_000 - WEEK}, {"grace": 600}], ids=str
)
def test_any_other_borrower_goes_first(other):
    play = borrowed(2, pod=lambda index: other if index else {"fragile": True})
    play.add("a", "a", 8)
    assert (play.wait(HOUR).evicted, play.running("a")) == (["b1"], ["a"])


def test_so_does_one_that_is_within_its_share():
    play = StrictPlay(8, 8)
    play.quota("a", 8)
    play.quota("above", 0, weight={"gpu": 1})
    play.quota("within", 0, weight={"gpu": 1000})
    play.add("fragile", "above", 8, on="n0", fragile=True)
    play.add("sturdy", "within", 8, on="n1")
    play.add("a", "a", 8)
    assert play.wait(HOUR).evicted == ["sturdy"]


def test_one_fragile_member_makes_a_gang_so():
    play = borrowed(1, pod=lambda _: {"priority": 9})
    play.node("other", 8)
    play.gang("g", 2, "b", 4, on="other")
    play.change("g-1", fragile=True)
    play.add("a", "a", 8)
    assert play.wait(HOUR).evicted == ["b0"]


@pytest.mark.parametrize("other", [{"grace": WEEK}, {"preemptible": False}], ids=str)
def test_it_keeps_nobody_from_a_guarantee(other):
    play = borrowed(2, pod=lambda index: other if index else {"fragile": True})
    play.add("a", "a", 8)
    assert (play.wait(60).evicted, play.running("a")) == (["b0"], ["a"])
