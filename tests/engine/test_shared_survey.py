"""Searches that share a survey of the nodes choose as well as those that make their own."""

import random

import pytest

from quotagate.engine.preemption import ranking, survey
from tests.engine.strict import StrictPlay


def reclaim(seed, nodes):
    """Borrowers of all ages fill the nodes, and each of the other teams asks for one pod."""
    rng, play = random.Random(seed), StrictPlay(reclaim_delay=30)
    teams = [f"t{number}" for number in range(nodes)]
    for number, team in enumerate(teams):
        play.quota(f"d{number // 4}", 8, is_parent=True)
        play.quota(team, 2, parent=f"d{number // 4}")
    owners = rng.sample(teams, nodes // 4)
    borrowers = [team for team in teams if team not in owners]
    for number in range(nodes):
        play.node(f"n{number}", 2)
        since, priority = play.now - rng.randrange(3000), rng.randrange(3)
        team = rng.choice(borrowers[: nodes // 3])
        play.add(f"b{number}", team, 2, on=f"n{number}", since=since, priority=priority)
    for team in owners:
        play.add(f"{team}-pod", team, 2)
    return play.wait(60)


@pytest.mark.parametrize("seed", range(8))
def test_they_evict_the_same_pods(seed, monkeypatch):
    monkeypatch.setattr(ranking, "_SMALL_BRANCH", 5)
    shared = reclaim(seed, 48)
    monkeypatch.setattr(ranking, "_FEW_NODES", 1000)
    assert len(shared.evicted) == 12
    assert shared.evicted == reclaim(seed, 48).evicted


def test_four_times_the_cluster_is_not_sixteen_times_the_looks_at_nodes(monkeypatch):
    looks = []

    def estimate(*arguments, estimate=survey.estimate):
        looks.append(1)
        return estimate(*arguments)

    for module in (survey, ranking):
        monkeypatch.setattr(module, "estimate", estimate)
    reclaim(0, 80)
    small = len(looks)
    reclaim(0, 320)
    assert len(looks) - small < 6 * small


def test_a_gang_that_finds_victims_for_only_some_of_its_pods_gives_up():
    play = StrictPlay()
    for team, least in (("borrower", 2), ("steady", 76), ("owner", 4)):
        play.quota(team, least)
    play.node("spare", 1)
    play.node("other spare", 1)
    for number in range(40):
        play.node(f"n{number}", 2)
        team = "borrower" if number < 2 else "steady"
        play.add(f"b{number}", team, 2, on=f"n{number}", preemptible=number != 1)
    play.gang("g", 2, "owner", 2)
    assert not play.wait(60).evicted
