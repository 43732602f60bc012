"""Borrowers that do not leave quickly: disruption budgets, and the reclaim deadline."""

import pytest

from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import GangSpec, Stage
from quotagate.engine.model.terms import Terms
from tests.engine.stage import START
from tests.engine.strict import DAY, HOUR, MINUTE, WEEK, StrictPlay, borrowed, selecting

DEADLINE = 15 * MINUTE
SHIELDED = {"labels": {"app": "web"}}


def slowed(obstacle, nodes=1, **policy):
    fields = {"grace": WEEK if "grace" in obstacle else 30, **SHIELDED}
    if "gang" in obstacle:
        fields |= {"gang": "g", "gang_spec": GangSpec(nodes)}
    run_time = 2 * HOUR if "run time" in obstacle else 0
    policy = {"min_run_time": run_time, **policy}
    play = borrowed(nodes, pod=lambda _: fields, **policy)
    for index in range(obstacle.count("budget")):
        play.budget(f"budget{index}", app="web")
    for index in range(nodes if "terminating" in obstacle else 0):
        play.terminate(f"b{index}", WEEK)
    return play


OBSTACLES = [
    "grace",
    "terminating",
    "budget",
    "budget and budget",
    "grace and budget",
    "gang with grace",
    "gang with budget",
]


@pytest.mark.parametrize("nodes", [1, 3])
@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_an_owner_starts_by_the_deadline_and_no_borrower_is_cut_short_sooner(obstacle, nodes):
    play = slowed(obstacle, nodes)
    play.add("a", "a", 8)
    assert play.wait(DEADLINE - 31).running("a") == []
    shielded = "budget" in obstacle
    assert play.why("a").reason is (Reason.RECLAIM_DEADLINE if shielded else Reason.RECLAIMING)
    assert (play.evicted == []) == shielded
    assert play.wait(30).running("a") == []
    assert play.wait(1).running("a") == ["a"]
    assert len(set(play.wait(HOUR).evicted)) == (nodes if "gang" in obstacle else 1)
    assert play.refused == []


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_without_a_deadline_nobody_is_cut_short(obstacle):
    play = slowed(obstacle, reclaim_deadline=None)
    play.add("a", "a", 8)
    assert play.wait(HOUR).running("a") == []
    assert not any(each.force or each.grace for each in play.evictions)


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_share_beyond_min_has_no_deadline(obstacle):
    play = slowed(obstacle, 2)
    play.quota("a", 0, 10**6)
    play.add("a", "a", 8)
    assert play.wait(HOUR).running("a") == []
    assert not any(each.force or each.grace for each in play.evictions)


@pytest.mark.parametrize("obstacle", [*OBSTACLES, "run time"])
def test_the_deadline_is_not_used_while_another_borrower_can_go_in_time(obstacle):
    play = slowed(obstacle)
    play.node("other", 8)
    play.add("old", "b", 8, on="other", since=play.now - WEEK, grace=10 * MINUTE)
    play.add("a", "a", 8)
    assert play.wait(DEADLINE).running("a") == ["a"]
    assert [(e.pod.name, e.grace, e.force) for e in play.evictions] == [("old", None, False)]


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_each_of_several_owners_starts_by_its_own_deadline(obstacle):
    play = slowed(obstacle, 3, owner_min=24)
    deadlines = {}
    for name in ("a0", "a1", "a2"):
        play.add(name, "a", 8)
        deadlines[name] = play.now + DEADLINE + 1
        play.wait(100)
    play.wait(HOUR)
    assert [name for name, latest in deadlines.items() if play.started(name) > latest] == []


@pytest.mark.parametrize("deadline", [0, 10])
def test_however_short_the_deadline_a_victim_has_its_notice_and_time_to_stop(deadline):
    play = slowed("grace and budget", reclaim_deadline=deadline)
    play.add("a", "a", 8)
    assert play.settle().engine.notice("b0").at == play.now + 30
    assert play.wait(29).evicted == []
    assert [(each.grace, each.force) for each in play.wait(1).evictions] == [(30, True)]
    assert play.wait(30).running("a") == ["a"]


@pytest.mark.parametrize("obstacle", ["run time", "grace, budget and run time"])
def test_the_deadline_never_overrules_a_minimum_run_time(obstacle):
    play = slowed(obstacle)
    play.add("a", "a", 8)
    assert play.wait(2 * HOUR - 1).evicted == []
    assert play.why("a").reason is Reason.MIN_RUN_TIME
    assert play.wait(31).running("a") == ["a"]


@pytest.mark.parametrize("on", ["b", "parent"])
def test_the_deadline_never_overrules_a_budget_that_a_policy_keeps(on):
    play = slowed("grace and budget")
    play.quota("parent", 0, is_parent=True)
    play.quota("b", 0, parent="parent")
    play.engine.set_terms(on, Terms(keep_budgets=True))
    play.add("a", "a", 8)
    assert play.wait(DAY).why("a").reason is Reason.DISRUPTION_BUDGET
    play.budget("budget0", 1, app="web")
    assert play.wait(MINUTE).running("a") == ["a"]
    assert [(each.grace, each.force) for each in play.evictions] == [(30, False)]


def test_the_deadline_overrules_no_more_budgets_than_it_must():
    play = StrictPlay(8)
    play.quota("a", 8)
    play.quota("b", 0)
    play.add_many("web", 3, "b", 2, on="n0", **SHIELDED)
    play.add("old", "b", 2, on="n0", since=play.now - WEEK, priority=9)
    play.budget("web", app="web")
    play.add("a", "a", 4)
    assert [name[:3] for name in play.wait(DEADLINE).evicted] == ["old", "web"]


@pytest.mark.parametrize("obstacle", ["grace", "budget"])
def test_the_deadline_counts_from_when_the_workload_is_within_its_min(obstacle):
    play = slowed(obstacle, 4)
    play.node("own", 8)
    play.add("own", "a", 8, on="own", preemptible=False)
    play.add("a", "a", 8, placement=selecting(host="n0"))
    assert play.wait(HOUR).running("a") == []
    play.delete("own")
    assert play.wait(DEADLINE - 1).running("a") == []
    assert play.wait(1).running("a") == ["a"]


def test_the_deadline_caps_patience_once_the_workload_is_within_its_min():
    play = borrowed(4, pod=lambda _: {"since": START - 4 * WEEK})
    play.node("own", 8)
    play.add("own", "a", 8, on="own", preemptible=False)
    play.add("a", "a", 8, placement=selecting(host="n0"))
    assert play.wait(MINUTE).why("a").due > play.now + 3 * DEADLINE
    play.delete("own")
    assert play.wait(DEADLINE).running("a") == ["a"]


def test_editing_a_budget_over_and_over_does_not_put_the_deadline_off():
    play = slowed("budget")
    play.add("a", "a", 8)
    for second in range(0, DEADLINE, 5):
        play.budget(f"another{second}", app="web")
        play.wait(5)
    assert play.running("a") == ["a"]


def test_the_deadline_waits_for_the_owners_own_leaving_pod_and_no_longer():
    play = slowed("grace")
    play.node("small", 4)
    play.add("own", "a", 4, on="small", grace_ends=play.now + HOUR)
    play.quota("c", 0, 1000)
    play.add_many("hungry", 2, "c", 8, placement=selecting(host="none"))
    play.add("a", "a", 8)
    assert play.settle().why("a").reason in (Reason.RECLAIM_PLANNED, Reason.RECLAIM_DEADLINE)
    assert (play.wait(HOUR + 1).running("a"), play.evicted) == (["a"], ["b0"])


def test_the_deadline_passes_over_a_budget_that_the_engine_has_not_seen():
    play = slowed("budget")
    play.engine.remove_disruption_budget("ns", "budget0")
    play.add("a", "a", 8)
    assert play.wait(DEADLINE + 1).running("a") == ["a"]


def test_a_budget_that_opens_before_the_deadline_is_used():
    play = slowed("budget")
    play.add("a", "a", 8)
    play.wait(100).budget("budget0", 1, app="web")
    assert play.wait(90).running("a") == ["a"]
    assert not play.evictions[0].force


def test_the_deadline_never_takes_a_non_preemptible_pod():
    play = slowed("grace")
    play.change("b0", preemptible=False)
    play.add("a", "a", 8)
    assert play.wait(DAY).evicted == []


@pytest.mark.parametrize("lets_unready_go", [True, False])
def test_an_unready_pod_goes_only_if_its_budget_lets_it(lets_unready_go):
    play = borrowed(3, pod=lambda index: {"ready": index != 1, **SHIELDED}, reclaim_deadline=None)
    play.budget("web", lets_unready_go=lets_unready_go, app="web")
    play.add("a", "a", 8)
    assert (play.wait(HOUR).evicted, play.refused) == (["b1"] * lets_unready_go, [])
    assert lets_unready_go or "ns/web" in play.why("a").message


def test_a_reclaim_is_planned_when_a_shielded_pod_stops_being_ready():
    play = borrowed(3, pod=lambda _: SHIELDED)
    play.budget("web", lets_unready_go=True, app="web")
    play.add("a", "a", 8)
    play.wait(100).change("b1", ready=False)
    # The next review, and then its notice.
    assert play.wait(30 + 30).evicted == ["b1"]


def test_no_budget_shields_a_pod_that_has_not_started():
    play = borrowed(2, pod=lambda index: {"stage": Stage.BOUND} | SHIELDED if index else SHIELDED)
    play.budget("web", app="web")
    play.add("a", "a", 8)
    assert play.wait(30).evicted == ["b1"]


@pytest.mark.parametrize("ready", [True, False])
def test_a_pod_under_two_budgets_stays_and_the_owner_names_both(ready):
    play = borrowed(1, pod=lambda _: {"ready": ready, **SHIELDED})
    play.budget("one", 5, lets_unready_go=True, app="web")
    play.budget("two", 5, lets_unready_go=True, app="web")
    play.add("a", "a", 8)
    assert "ns/one and ns/two" in play.wait(10 * MINUTE).why("a").message
    assert (play.evicted, play.refused) == ([], [])
    play.remove_budget("two")
    assert play.wait(MINUTE).running() == ["a"]


def test_owners_together_spend_no_more_than_a_budget_allows():
    play = borrowed(4, owner_min=32, pod=lambda _: SHIELDED, reclaim_deadline=None)
    play.budget("web", 2, app="web")
    play.add_many("a", 4, "a", 8)
    assert (len(play.wait(HOUR).running("a")), play.refused) == (2, [])
    assert {play.why(name).reason for name in play.gated()} == {Reason.DISRUPTION_BUDGET}


def test_a_budget_that_closes_during_the_delay_is_obeyed():
    play = borrowed(1, pod=lambda _: SHIELDED)
    play.add("a", "a", 8)
    play.wait(10).budget("web", app="web")
    assert (play.wait(DEADLINE - MINUTE).evicted, play.refused) == ([], [])
    assert "overrules PodDisruptionBudget ns/web" in play.why("a").message


@pytest.mark.parametrize("gap", [0, 0.25, 100])
@pytest.mark.parametrize("obstacle", OBSTACLES[:5])
def test_owners_with_a_deadline_each_take_one_borrower_once(obstacle, gap):
    play = slowed(obstacle, 4, owner_min=32)
    for index in range(3):
        play.add(f"a{index}", "a", 8, placement=selecting(host=f"n{index}"))
        play.wait(gap)
    assert len(play.wait(DEADLINE + 2).running("a")) == 3
    taken = sorted((each.pod.name, each.for_pod.name) for each in play.evictions)
    assert taken == [("b0", "a0"), ("b1", "a1"), ("b2", "a2")]


def test_a_grace_period_is_cut_again_if_the_first_try_was_lost():
    play = slowed("terminating", reclaim_delay=0)
    play.add("a", "a", 8)
    lost = [action for _ in range(2) for action in play.engine.decide(play.now) if action]
    assert [each.pod.name for eviction in lost for each in eviction.leavers] == ["b0"]
    assert play.wait(DEADLINE + 2 * MINUTE).running("a") == ["a"]


def test_room_that_a_borrower_waits_for_goes_to_an_owner_that_came_meanwhile():
    play = borrowed(1, pod=lambda _: {"grace": 10 * MINUTE})
    play.add("urgent", "b", 8, priority=9, grace=10 * MINUTE)
    play.wait(100).add("owner", "a", 8)
    assert play.wait(9 * MINUTE).running() == ["owner"]
    assert play.evicted == ["b0"]


def test_a_budget_that_lets_unready_pods_go_from_now_on_is_noticed_at_once():
    play = borrowed(2, pod=lambda index: {"ready": index == 1, **SHIELDED}, reclaim_delay=0)
    play.change("b0", since=play.now - HOUR)
    play.budget("web", app="web")
    play.add("a", "a", 8)
    assert play.settle().engine.notice("b1")
    play.budget("web", lets_unready_go=True, app="web")
    assert play.settle().evicted == ["b0"]


@pytest.mark.parametrize(("grace", "takes"), [(30, None), (600, 630), (3600, 900)])
@pytest.mark.parametrize("after", [0, 40])
def test_a_preemptor_is_told_when_slow_victims_will_be_gone(grace, takes, after):
    play = borrowed(1, pod=lambda _: {"grace": grace})
    play.add("a", "a", 8)
    starts_by = takes and play.now + takes
    assert play.wait(after).why("a").starts_by == starts_by
