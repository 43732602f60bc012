"""A cluster in which a reclaim would lose hours of work."""

from tests.engine.strict import HOUR, StrictPlay


def beside_an_old_borrower(hours, owner_min=0, **policy):
    play = StrictPlay(8, 8, **{"reclaim_delay": 30, **policy})
    play.quota("a", owner_min)
    play.quota("b")
    play.add_many("b", 2, "b", 8, grace=0)
    play.wait(hours * HOUR).add("a", "a", 8)
    return play.settle()
