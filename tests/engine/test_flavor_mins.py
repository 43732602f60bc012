"""A flavor's min holds at every level of the tree."""

import pytest

from quotagate.engine.model.objects import Flavor, Pod, Stage
from quotagate.engine.model.terms import Terms
from tests.engine.stage import Play
from tests.engine.strict import DAY, HOUR, StrictPlay, selecting

H100 = "flavor.quotagate.io/h100"


def company():
    """Two departments. Team ads, with no H100 min, holds all four H100 nodes."""
    play = StrictPlay()
    for model in ("h100", "a100"):
        play.engine.set_flavor(Flavor(model, "gpu", (("model", model),)))
        for index in range(4):
            play.node(f"{model}-{index}", 8, labels={"model": model})
    for name, parent, gpus, h100s in (
        ("research", None, 32, 24),
        ("vision", "research", 16, 16),
        ("nlp", "research", 8, 8),
        ("speech", "research", 8, 0),
        ("product", None, 32, 8),
        ("serving", "product", 16, 8),
        ("ads", "product", 8, 0),
    ):
        minimum = {"gpu": gpus, H100: h100s}
        play.quota(name, minimum, {"gpu": 64}, parent=parent, is_parent=parent is None)
    play.returning = {"ads"}
    for index in range(4):
        play.add(f"hog{index}", "ads", 8, on=f"h100-{index}", placement=selecting(model="h100"))
    return play


@pytest.mark.parametrize(("team", "gpus"), [("vision", 1), ("vision", 8), ("serving", 8)])
def test_idle_siblings_do_not_shrink_it(team, gpus):
    play = company()
    play.add("mine", team, gpus, placement=selecting(model="h100"))
    assert play.engine.figures("vision").floor[H100] == 16
    assert (play.wait(DAY).running("mine"), len(play.evicted)) == (["mine"], 1)


def test_a_department_within_its_plain_min_gives_back_a_flavor_that_it_borrows():
    play = company()
    play.add("mine", "speech", 8, placement=selecting(model="h100"))
    assert (play.wait(DAY).running("mine"), len(play.evicted)) == (["mine"], 1)


def test_a_departments_own_flavor_min_protects_its_team():
    play = company()
    play.add_many("mine", 4, "speech", 8, placement=selecting(model="h100"))
    play.add_many("more", 2, "vision", 8, placement=selecting(model="h100"))
    assert len(play.wait(DAY).running("hog")) == 1


def test_it_shrinks_when_the_room_is_not_there():
    play = company()
    for index in (2, 3):
        play.delete(f"hog{index}")
        play.engine.remove_node(f"h100-{index}")
    assert [play.engine.figures(name).floor[H100] for name in ("vision", "nlp")] == [8, 4]


def test_a_team_with_no_weight_gets_its_min_while_its_siblings_are_idle():
    play = StrictPlay({"gpu": 8, "cpu": 1})
    play.quota("department", 8, is_parent=True)
    play.quota("idle", 4, parent="department")
    play.quota("team", 4, parent="department", weight={"gpu": 0, "cpu": 1})
    play.quota("other", 0)
    play.add_many("borrower", 8, "other", on="n0")
    play.add("mine", "team", 4)
    assert play.wait(HOUR).running("mine") == ["mine"]


@pytest.mark.parametrize("check_nodes", [True, False])
@pytest.mark.parametrize(("most", "fields"), [({H100: 1}, {}), ({}, {"preemptible": False})])
def test_a_pod_that_names_its_node_is_held_to_that_nodes_flavor(most, fields, check_nodes):
    play = StrictPlay(check_nodes=check_nodes)
    for model in ("a100", "coming", "h100"):
        capacity = {"capacity": 8} if model == "coming" else {}
        play.engine.set_flavor(Flavor(model, "gpu", (("model", model),), **capacity))
    for model in ("a100", "h100"):
        play.node(model, 8, labels={"model": model})
    play.quota("ads", {"gpu": 8, H100: 0, "flavor.quotagate.io/a100": 8}, {"gpu": 16, **most})

    def is_admitted(node):
        pod = Pod(node, "ns", node, {"gpu": 2}, {"gpu": 2}, quota="ads", node=node, **fields)
        return play.settle().engine.reserve(pod, play.now) is not None

    assert [*map(is_admitted, ("h100", "missing", "a100"))] == [False, False, True]


def test_a_departments_flavor_min_does_not_shield_one_of_its_teams_from_another():
    play = StrictPlay()
    for model in ("h100", "a100"):
        play.engine.set_flavor(Flavor(model, "gpu", (("model", model),)))
        play.node(model, 4, labels={"model": model})
    play.quota("research", {"gpu": 4, H100: 4}, {"gpu": 4}, is_parent=True)
    play.quota("owner", 4, parent="research")
    play.quota("borrower", parent="research")
    play.add("borrower", "borrower", 4, on="h100")
    play.add("owner", "owner", 4, placement=selecting(model="a100"))
    assert play.wait(HOUR).running() == ["owner"]


@pytest.mark.parametrize("has_its_node", [False, True])
def test_a_new_leader_charges_a_long_unschedulable_pod_to_its_flavor(has_its_node):
    play = StrictPlay()
    new = Flavor("new", "gpu", (("model", "new"),))
    play.engine.set_flavor(new)
    play.quota("a", 4)
    if has_its_node:
        play.node("n0", 1, labels={"model": "new"})
    since, placement = play.now - 3600, selecting(model="new")
    play.add("old", "a", 2, stage=Stage.UNSCHEDULABLE, since=since, placement=placement)
    assert play.engine.figures("a").used[new.key] == 2


def pinned_pod_on_a_flavor_that_its_quota_does_not_name():
    play = Play()
    play.engine.set_flavor(Flavor("h100", "gpu", (("model", "h100"),)))
    play.node("n0", 8, labels={"model": "h100"})
    play.quota("serving", 4)
    play.quota("other", 4)
    play.add("api", "serving", preemptible=False)
    return play


def test_a_flavor_that_nobody_is_guaranteed_stops_no_non_preemptible_pod():
    assert pinned_pod_on_a_flavor_that_its_quota_does_not_name().settle().running() == ["api"]


def test_a_non_preemptible_pod_keeps_off_a_flavor_for_as_long_as_another_has_a_min_of_it():
    play = pinned_pod_on_a_flavor_that_its_quota_does_not_name()
    play.quota("other", {"gpu": 4, H100: 4})
    message = play.settle().why("api").message
    assert "within quota serving's min of 0 for flavor h100. Make it preemptible" in message
    play.quota("other", 4)
    assert play.settle().running() == ["api"]


def test_or_as_long_as_a_window_that_is_still_shut_has_a_min_of_it():
    play = pinned_pod_on_a_flavor_that_its_quota_does_not_name()
    play.engine.set_terms("other", Terms(window_flavors=frozenset({H100})))
    assert play.settle().running() == []
    play.engine.set_terms("other", Terms())
    assert play.settle().running() == ["api"]
