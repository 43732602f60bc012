"""Nothing that one tenant submits keeps the engine, or another's reclaim, from getting on."""

from itertools import islice

import pytest

from quotagate.engine.cache.gangs import MAX_LINKED_GANGS
from quotagate.engine.cycle import cycle
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import GangSpec, Pod, SharedClaim
from quotagate.engine.model.selectors import Peers, Placement, PodSelector, Requirement
from quotagate.engine.model.terms import Terms
from tests.engine.strict import DAY, HOUR, MINUTE, WEEK, StrictPlay, borrowed

CACHES = PodSelector("host", (Requirement("app", "In", ("cache",)),), frozenset(["ns"]))
BESIDE_A_CACHE = Placement(peers=Peers(affinity=(CACHES,)))


def steps_at(play):
    return sum(1 for _ in play.engine.decide(play.now))


@pytest.mark.parametrize("grace", [10 * MINUTE, DAY])
@pytest.mark.parametrize("labels", [{}, {"app": "cache"}])
def test_affinity_to_a_leaving_pod_holds_up_no_reclaim(grace, labels):
    play = borrowed(1)
    play.node("n1", 2, labels={"host": "n1"})
    play.quota("c", 2)
    play.add("cache", "c", on="n1", labels={"app": "cache"}, grace=grace)
    play.terminate("cache")
    play.add("client", "c", placement=BESIDE_A_CACHE, labels=labels)
    play.add("owner", "a", 8)
    assert steps_at(play) < 100
    assert (play.wait(2 * MINUTE).running("owner"), play.evicted) == (["owner"], ["b0"])


def test_affinity_to_another_plans_victim_holds_up_no_reclaim():
    play = borrowed(1, 8, pod=lambda _: {"labels": {"app": "cache"}, "grace": 5 * MINUTE})
    play.quota("c", {"gpu": 0, "cpu": 1}, {"gpu": 8, "cpu": 8})
    play.node("n0", {"gpu": 8, "cpu": 8}, labels={"host": "n0"})
    play.add("owner", "a", 8)
    play.settle().add("client", "c", {"cpu": 1}, placement=BESIDE_A_CACHE)
    assert steps_at(play) < 100
    assert play.wait(6 * MINUTE).running() == ["owner"]


def test_a_plan_whose_anti_affinity_is_in_a_better_ones_way_gives_way():
    play = StrictPlay(reclaim_delay=30)
    play.node("n0", 4, labels={"host": "n0"})
    play.quota("a", 4)
    play.quota("c")
    play.add("old", "c", on="n0", labels={"app": "cache"}, grace=HOUR)
    play.add("next", "c", priority=5, placement=Placement(peers=Peers(anti_affinity=(CACHES,))))
    play.wait(40).add("owner", "a", 2, labels={"app": "cache"})
    assert play.wait(MINUTE).running() == ["old", "owner"]


def test_a_later_plan_does_not_undo_the_first_of_pods_that_attract_each_other():
    play = borrowed(2, 4, pod=lambda _: {"grace": 5 * MINUTE})
    play.quota("c", 1)
    play.add("first", "a", 4, labels={"app": "cache"}, placement=BESIDE_A_CACHE)
    play.settle().add("later", "c", labels={"app": "cache"})
    assert steps_at(play) < 100
    assert play.settle().why("first").reason is Reason.RECLAIM_PLANNED


def test_a_claim_that_a_nominated_pod_takes_over_is_freed_by_no_eviction():
    play = StrictPlay({"gpu": 4, "cpu": 4}, reclaim_delay=30)
    play.quota("b", {"gpu": 4, "cpu": 4})
    claim = {"shared_claims": (SharedClaim("ns/c", {"gpu": 4}, {"gpu": 4}),)}
    play.add("bearer", "b", {"cpu": 2}, on="n0", **claim)
    play.add("slow", "b", {"cpu": 2}, on="n0", grace=HOUR)
    play.terminate("slow")
    play.add("next", "b", {"cpu": 2}, priority=9, may_displace=False, **claim)
    assert play.settle().why("next").reason is Reason.RECLAIMING
    play.add("other", "b", 1, priority=5)
    assert steps_at(play) < 100
    assert (play.wait(2 * HOUR).running(), play.evicted) == (["bearer", "next"], [])


@pytest.mark.parametrize("after", [0, 5, 29, 40])
def test_a_pod_that_comes_while_its_quota_calls_in_loans_starts(after):
    play = borrowed(4, 4, owner_min=0)
    play.engine.set_terms("a", Terms(min={"gpu": 4}, lending_limit={"gpu": 0}, calls_in_loans=True))
    play.wait(after).add("mine", "a")
    assert steps_at(play) < 100
    assert (play.wait(2 * MINUTE).running("mine"), len(play.evicted)) == (["mine"], 1)


def test_a_window_does_not_wait_to_spare_old_work():
    play = StrictPlay(8, 8, 8, 8, reclaim_delay=30)
    play.quota("a")
    play.quota("b", 24)
    for index in range(4):
        old = {"gang": "old", "gang_spec": GangSpec(4), "since": play.now - 100 * HOUR}
        play.add(f"old{index}", "b", 8, on=f"n{index}", **old)
    play.engine.set_terms("a", Terms(min={"gpu": 8}, lending_limit={"gpu": 0}, calls_in_loans=True))
    assert len(play.wait(30).evicted) == 4


@pytest.mark.parametrize(("policy", "held_for"), [({}, HOUR), ({"max_gang_hold": 60}, MINUTE)])
def test_room_for_pods_to_come_is_held_no_longer_than_the_admin_allows(policy, held_for):
    play = StrictPlay({"gpu": 8, "cpu": 8}, **policy)
    play.quota("a", 7)
    play.quota("b", 1)
    spec = GangSpec(1, min_resources={"gpu": 7}, timeout=2e9)
    play.add("tiny", "a", {"cpu": 1}, gang="g", gang_spec=spec)
    play.settle().add_many("b", 8, "b")
    assert len(play.wait(held_for - 1).running("b")) == 1
    assert len(play.wait(1).running("b")) == 8


def link(play, count, names):
    for index in range(count):
        group = tuple(f"ns/g{other}" for other in names(index) if other < count)
        play.gang(f"g{index}", 1, "a", group=group)
        play.settle()


@pytest.mark.parametrize("names", [lambda _: range(99), lambda n: [n + 1], lambda _: [0]])
def test_a_group_of_too_many_gangs_waits_alone_and_says_why(names):
    play = StrictPlay(64)
    play.quota("a", 64)
    play.add("blocker", "a", 64, on="n0")
    link(play, MAX_LINKED_GANGS + 1, names)
    play.delete("blocker")
    play.add("other", "a")
    assert play.settle().running() == ["other"]
    for name in play.gated():
        assert "in a group of more than 16 gangs" in play.why(name).message


def test_a_group_at_the_limit_starts():
    play = StrictPlay(64)
    play.quota("a", 64)
    link(play, MAX_LINKED_GANGS, lambda _: range(99))
    assert len(play.running()) == MAX_LINKED_GANGS


def test_small_reclaims_do_not_keep_a_large_one_from_the_eviction_limit():
    play = StrictPlay(16, 400, reclaim_delay=0, evictions_per_minute=10)
    play.node("n0", 16, labels={"size": "small"})
    play.quota("b")
    play.quota("large", 16)
    play.quota("small", 400)
    play.gang("victim", 16, "b", on="n0", grace=0)
    play.add_many("b", 400, "b", on="n1", grace=0)
    play.add("first", "small")
    on_n0 = Placement((Requirement("size", "In", ("small",)),))
    play.settle().add("large", "large", 16, placement=on_n0)
    assert play.settle().why("large").reason is Reason.EVICTION_LIMIT
    for index in range(4):
        play.wait(45).add(f"small{index}", "small")
    assert play.started("large") <= play.pods["large"].created + MINUTE
    assert len(play.wait(2 * MINUTE).running("small")) == 4


def test_an_urgent_pod_takes_over_its_own_teams_plan():
    play = StrictPlay(8, 8, reclaim_delay=10 * MINUTE, reclaim_deadline=None)
    play.quota("a", 16)
    play.quota("b")
    play.add("quick", "b", 8, on="n0", grace=0)
    play.add("slow", "b", 8, on="n1", grace=HOUR)
    play.add("routine", "a", 8)
    play.wait(MINUTE).add("urgent", "a", 8, priority=1000)
    assert play.wait(10 * MINUTE).running() == ["slow", "urgent"]
    assert play.wait(2 * HOUR).running() == ["routine", "urgent"]


@pytest.mark.parametrize(("policy", "waits"), [({}, 8 * HOUR), ({"max_patience": 1200}, 1200)])
def test_patience_has_its_own_cap(policy, waits):
    play = borrowed(1, owner_min=0, reclaim_delay=600, **policy)
    play.quota("b", 0, 8, weight={"gpu": 1})
    play.quota("a", 0, 8, weight={"gpu": 1000})
    play.change("b0", since=play.now - WEEK)
    play.add("mine", "a", 8)
    assert play.wait(waits - 1).evicted == []
    assert play.wait(1).evicted == ["b0"]


def test_a_victim_that_a_new_plan_names_gets_all_of_its_notice():
    play = borrowed(2, reclaim_delay=300, pod=lambda n: {"labels": {"app": f"b{n}"}})
    play.add("mine", "a", 8)
    (told,) = (name for name in ("b0", "b1") if play.settle().engine.notice(name))
    play.wait(299).budget("shield", app=told)
    assert play.wait(300).evicted == []
    assert play.wait(1).evicted == [{"b0": "b1", "b1": "b0"}[told]]


def test_shielding_each_victim_in_turn_ends_one_notice_after_the_deadline_at_most():
    play = borrowed(2, pod=lambda n: {"labels": {"app": f"b{n}"}})
    play.add("mine", "a", 8)
    for _ in range(16 * MINUTE // 10):
        told = [name for name in play.running("b") if play.settle().engine.notice(name)]
        if told and play.engine.notice(told[0]).at <= play.now + 10:
            play.budget("shield", app=told[0])
        play.wait(10)
    assert (play.running("mine"), len(play.evicted)) == (["mine"], 1)
    waited = play.started("mine") - play.pods["mine"].created
    assert 14 * MINUTE < waited <= 15 * MINUTE + 30


def named(node, gpus, **fields):
    size = {"gpu": gpus}
    return Pod(f"on-{node}", "ns", node, size, size, node=node, **fields)


def test_a_pod_that_names_its_node_takes_no_room_that_is_held_there():
    play = borrowed(1, 8)
    play.node("n0", 12)
    play.node("n1", 8)
    play.quota("c", 4)
    play.quota("a", 12)
    play.add("mine", "a", 12)
    play.settle()
    assert play.engine.reserve(named("n0", 4, quota="c"), play.now) is None
    assert play.engine.reserve(named("n1", 4, quota="c"), play.now) is not None


def test_a_pod_under_a_parent_that_calls_in_loans_takes_over_that_plan():
    play = StrictPlay(4, reclaim_delay=30)
    play.quota("parent", 3, is_parent=True)
    play.quota("child", parent="parent")
    play.quota("b")
    play.add("b", "b", 4, on="n0")
    play.engine.set_terms("parent", Terms(lending_limit={"gpu": 0}, calls_in_loans=True))
    play.settle().add("child", "child")
    assert steps_at(play) < 20
    assert (play.wait(2 * MINUTE).running(), play.evicted) == (["child"], ["b"])


def test_a_plan_that_is_dropped_as_soon_as_it_is_made_is_not_made_again(monkeypatch):
    monkeypatch.setattr(cycle, "keeps_its_room", lambda *_: False)
    play = borrowed(1)
    play.add("owner", "a", 8)
    assert len(list(islice(play.engine.decide(play.now), 100))) < 100
    assert play.engine.next_decision > play.now
    assert play.engine.repeated_plans == 1


def test_another_departments_pod_joins_a_windows_plan_and_leaves_its_notice_alone():
    play = StrictPlay(8, 8, reclaim_delay=30)
    play.quota("dept", 8, 8, is_parent=True)
    for name, least, parent in (("window", 4, "dept"), ("b", 4, "dept"), ("other", 8, None)):
        play.quota(name, least, 8, parent=parent)
    play.add_many("b", 2, "b", 4, on="n0")
    terms = Terms(min={"gpu": 8}, lending_limit={"gpu": 0}, calls_in_loans=True)
    play.engine.set_terms("window", terms)
    due = play.settle().engine.notice("b0").at
    play.wait(8).add("other", "other", 8)
    assert play.wait(8).engine.notice("b0").at == due
    assert play.wait(2 * MINUTE).running() == ["other"]


def test_a_worse_right_does_not_evict_the_pod_that_a_plan_must_be_near():
    play = StrictPlay(reclaim_delay=30)
    play.node("n0", 2, labels={"host": "n0"})
    play.node("cordoned", 2, usable=False)
    for name, least in (("a", 1), ("b", 0), ("c", 0)):
        play.quota(name, least)
    play.add("cache", "b", on="n0", labels={"app": "cache"})
    play.add("other", "b", on="n0")
    play.add("client", "a", placement=BESIDE_A_CACHE)
    play.settle().add("urgent", "b", priority=9)
    assert play.settle().engine.notice("cache") is None


def test_a_plan_that_takes_over_a_victim_keeps_the_time_that_it_was_told():
    play = StrictPlay(8, reclaim_delay=30)
    play.quota("a", 8)
    play.quota("b")
    play.add("borrower", "b", 8, on="n0", grace=0)
    play.add("first", "a", 8)
    due = play.settle().engine.notice("borrower").at
    play.wait(20).add("urgent", "a", 8, priority=9)
    assert play.settle().engine.notice("borrower").at == due
    assert play.wait(10).running() == ["urgent"]


def test_a_windows_own_pod_is_told_that_it_waits_for_the_loans():
    play = StrictPlay(8, reclaim_delay=30)
    play.quota("window")
    play.quota("b")
    play.add("stays", "b", 4, on="n0", priority=9)
    play.add("leaves", "b", 2, on="n0", grace=30)
    terms = Terms(min={"gpu": 4}, lending_limit={"gpu": 0}, calls_in_loans=True)
    play.engine.set_terms("window", terms)
    play.wait(35).add("own", "window", 2)
    assert "the loans that quota window calls in" in play.settle().why("own").message
    assert play.wait(30).running() == ["own", "stays"]


def test_a_pod_that_has_yet_to_be_examined_is_not_told_that_nobody_can_be_evicted():
    play = StrictPlay(8)
    play.quota("a", 8)
    play.quota("b")
    play.add("borrower", "b", 8, on="n0")
    play.add("owner", "a", 8)
    assert "victims have yet to be looked for" in play.why("owner").message
