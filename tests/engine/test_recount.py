from quotagate.engine.herds import herds_of
from tests.engine.stage import Play


def one_running_pod():
    play = Play(4)
    play.quota("a", 4)
    play.add("a", "a", 2, on="n0")
    return play.engine, play.engine._state


def test_a_recount_finds_a_quota_total_that_has_drifted():
    engine, state = one_running_pod()
    state.tree.post(state.tree.quotas["a"], "used", {"gpu": 1}, 1)
    assert engine.recount() == ["own used gpu of quota a is 3 in the books and 2 by count"]


def test_a_recount_finds_a_sum_up_the_tree_that_has_drifted():
    engine, state = one_running_pod()
    state.tree.roots[""].accounts["gpu"].demand += 1
    assert engine.recount() == ["demand gpu of the root is 3 in the books and 2 by count"]


def test_a_recount_finds_a_node_total_that_has_drifted():
    engine, state = one_running_pod()
    state.fleet.hold("n0", {"gpu": 1}, 1)
    assert engine.recount() == ["free gpu of node n0 is 1 in the books and 2 by count"]


def test_a_recount_finds_possible_victims_that_are_out_of_date():
    engine, state = one_running_pod()
    [herd] = herds_of(state, state.tree.quotas["a"])
    assert engine.recount() == []
    herd.pop()
    assert engine.recount() == ["the possible victims in quota a are out of date"]
