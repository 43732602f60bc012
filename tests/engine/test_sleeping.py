"""A workload that keeps waiting costs nothing until it could start. These count work, not time."""

from collections import Counter

import pytest

from quotagate.engine.cycle.cycle import Cycle
from quotagate.engine.model.decisions import Reason
from quotagate.engine.preemption.finder import Finder
from tests.engine.old_borrower import beside_an_old_borrower
from tests.engine.strict import HOUR, MINUTE, StrictPlay, selecting


@pytest.fixture
def examined(monkeypatch):
    names = Counter()

    def examine(cycle, waiter, precedence, examine=Cycle._examine):
        names[waiter.workload[0].pod.name] += 1
        return examine(cycle, waiter, precedence)

    monkeypatch.setattr(Cycle, "_examine", examine)
    return names


@pytest.fixture
def searched(monkeypatch):
    names = Counter()

    def find(finder, times, find=Finder.find):
        names[finder._request.first.pod.name] += 1
        return find(finder, times)

    monkeypatch.setattr(Finder, "find", find)
    return names


def test_a_borrower_of_two_resources_sleeps_until_both_are_free(examined):
    play = StrictPlay({"cpu": 2, "gpu": 2})
    play.quota("a", {"cpu": 2, "gpu": 2})
    play.quota("b", {"cpu": 0, "gpu": 0})
    for resource in ("cpu", "gpu"):
        play.add(resource, "a", {resource: 2})
    play.add("never", "a", {"cpu": 2, "gpu": 2}, priority=-1, placement=selecting(host="none"))
    play.settle().add("b", "b", {"cpu": 1, "gpu": 1})
    before = examined["b"] if play.settle().gated("b") else None
    for resource in ("cpu", "gpu") * 5:
        play.delete(resource)
        play.settle().add(resource, "a", {resource: 2})
        play.settle()
    assert examined["b"] == before
    play.delete("cpu", "gpu")
    assert play.settle().running() == ["b"]


def test_a_hold_under_its_own_max_comes_and_goes_while_its_waiter_sleeps(examined):
    play = StrictPlay(16)
    play.quota("a", 8, 8)
    play.add("service", "a", 4)
    play.add("large", "a", 8)
    before = examined["large"] if play.settle().gated() else None
    assert "held for it" in play.wait(6 * MINUTE).why("large").message
    assert "held for it" not in play.wait(HOUR).why("large").message
    assert examined["large"] == before


def test_a_search_that_no_eviction_could_help_is_not_repeated_at_each_event(searched):
    play = StrictPlay(8, 1)
    play.quota("a", 8)
    play.quota("b", 1)
    play.add("b", "b", on="n0")
    play.add("a", "a", 8)
    assert (play.settle().gated(), searched["a"]) == (["a"], 1)
    for _ in range(20):
        play.add("passing", "a", 0, on="n1")
        play.wait(5).delete("passing")
    assert searched["a"] == 1


@pytest.mark.parametrize(("hours", "delay", "plans"), [(1, HOUR, 3), (500, 8 * HOUR, 3)])
def test_a_plan_that_waits_by_choice_is_made_three_times_at_most(hours, delay, plans, searched):
    play = beside_an_old_borrower(hours)
    assert play.wait(delay - 1).why("a").reason is Reason.RECLAIM_PLANNED
    assert (play.wait(1).running("a"), searched["a"]) == (["a"], plans)
