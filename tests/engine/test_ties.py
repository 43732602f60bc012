"""Where shares or turns come out equal, neither a name nor a lower weight wins."""

import pytest

from tests.engine.strict import DAY, StrictPlay


@pytest.mark.parametrize(("holder", "asker"), [("urgent", "batch"), ("batch", "urgent")])
def test_a_unit_that_only_the_order_of_names_gives_evicts_nobody(holder, asker):
    play = StrictPlay(3)
    for name in (holder, asker):
        play.quota(name, 1, 3)
    play.add_many("holder", 2, holder, on="n0")
    play.add("asker0", asker, on="n0")
    play.add("asker1", asker)
    assert (play.wait(DAY).evicted, play.gated()) == ([], ["asker1"])
    assert ("by a tie" in play.why("asker1").message) == (asker == "batch")


def test_a_tie_between_two_others_keeps_no_third_quota_from_its_share():
    play = StrictPlay(5)
    for name, weight in (("a", 3), ("b", 3), ("c", 4)):
        play.quota(name, 0, weight={"gpu": weight})
    play.add_many("a", 2, "a", on="n0")
    play.add_many("b", 2, "b", on="n0")
    play.add("c0", "c", on="n0")
    play.add("c1", "c")
    assert play.wait(60).running("c") == ["c0", "c1"]


@pytest.mark.parametrize("minimum", [0, 8])
@pytest.mark.parametrize(("light", "heavy"), [("a", "b"), ("b", "a")])
def test_of_two_idle_quotas_the_one_with_more_weight_borrows_first(light, heavy, minimum):
    play = StrictPlay(16)
    for name, weight in ((light, 1), (heavy, 4)):
        play.quota(name, minimum, 16, weight={"gpu": weight})
        play.add(name, name, 16)
    assert play.settle().running() == [heavy]
