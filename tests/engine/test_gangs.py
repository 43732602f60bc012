from itertools import permutations

import pytest

from quotagate.engine.model.decisions import Cause, Reason
from quotagate.engine.model.objects import DisruptionBudget, GangSpec, Role, Stage, Topology
from quotagate.engine.queue.pending import Queue
from tests.engine.stage import Play

OF_FOUR = {"gang": "g", "gang_spec": GangSpec(4)}


def one_quota(*nodes, **policy):
    play = Play(*nodes, **policy)
    play.quota("a", sum(nodes))
    return play


def test_a_gang_waits_for_its_minimum_and_holds_nothing():
    play = one_quota(4)
    play.gang("g", 3, "a", minimum=4)
    assert "gang ns/g: it has 3 of the 4 pods" in play.settle().why("g-0").message
    assert play.used("a") == 0
    play.add("g-3", "a", **OF_FOUR)
    assert len(play.settle().running()) == 4


def test_a_gang_waits_for_its_pod_group():
    play = one_quota(4)
    play.add_many("g", 2, "a", gang="g")
    assert play.settle().why("g0").reason is Reason.GANG_INCOMPLETE
    play.engine.set_pod_group("ns/g", GangSpec(2))
    assert play.settle().running() == ["g0", "g1"]


def test_a_gang_that_fits_the_quota_but_not_the_nodes_lets_a_single_pod_by():
    play = one_quota(8, 8, 8)
    play.add("x", None, on="n0")
    play.add("y", None, on="n1")
    play.gang("g", 2, "a", 8)
    play.add("single", "a", 8)
    assert play.settle().gated() == ["g-0", "g-1"]
    assert play.used("a") == 8


def test_members_beyond_the_minimum_start_as_room_allows():
    play = one_quota(3)
    play.gang("g", 5, "a", minimum=2)
    assert len(play.settle().running()) == 3


def test_a_group_starts_together_even_across_quotas():
    play = one_quota(4)
    play.quota("b")
    play.gang("g", 2, "a", group=("ns/g", "ns/h"))
    assert "ns/h" in play.settle().why("g-0").message
    play.gang("h", 2, "b")
    assert len(play.settle().running()) == 4


def test_a_half_released_gang_is_finished_before_anybody_else():
    play = one_quota(4)
    play.add("eager", "a", created=1, priority=5, may_displace=False)
    play.add_many("g-on", 2, "a", on="n0", **OF_FOUR)
    play.add_many("g-off", 2, "a", **OF_FOUR)
    assert play.settle().gated() == ["eager"]


def test_a_replacement_rejoins_its_running_gang():
    play = one_quota(4)
    play.gang("g", 4, "a")
    play.wait(60).delete("g-0", "g-1")
    play.add("g-4", "a", **OF_FOUR)
    assert play.settle().running() == ["g-2", "g-3", "g-4"]


def test_the_last_pods_of_a_job_start_although_too_few_are_left():
    play = one_quota(4)
    play.gang("g", 4, "a", owner="Job/g")
    for name in play.settle().running():
        play.change(name, stage=Stage.SUCCEEDED, node=None)
    play.add("g-4", "a", owner="Job/g", **OF_FOUR)
    assert play.settle().running() == ["g-4"]


def test_an_earlier_run_does_not_count_toward_the_minimum():
    play = one_quota(4)
    play.gang("g", 4, "a", owner="Job/monday", stage=Stage.SUCCEEDED)
    play.add("new", "a", owner="Job/tuesday", **OF_FOUR)
    assert play.settle().gated() == ["new"]


def test_a_gang_that_is_not_placed_in_time_gives_its_room_back_and_pauses():
    play = one_quota(4)
    play.schedules = False
    play.gang("g", 4, "a")
    play.settle().change("g-0", stage=Stage.RUNNING, node="n0", since=play.now)
    assert play.wait(599).evicted == []
    assert [e.cause for e in play.wait(1).evictions] == [Cause.GANG_TIMEOUT] * 4
    play.schedules = True
    play.gang("g", 4, "a")
    assert play.settle().why("g-0").due == play.now + 1200
    assert len(play.wait(1200).running()) == 4


def test_the_pause_of_linked_gangs_doubles_although_one_of_them_was_placed():
    play, linked = one_quota(2), GangSpec(1, group=("ns/g", "ns/h"))
    play.schedules = False

    def submit():
        for gang in "gh":
            play.add(gang, "a", gang=gang, gang_spec=linked, created=play.now)
        play.settle()

    submit()
    for pause in (1200, 2400, 4800):
        play.change("g", stage=Stage.RUNNING, node="n0", since=play.now)
        assert play.settle().wait(600).running() == []
        submit()
        assert {play.why(name).due for name in "gh"} == {play.now + pause}
        play.wait(pause)


@pytest.mark.parametrize(("fields", "leaves"), [({}, True), ({"fragile": True}, False)])
def test_a_gang_whose_replacement_finds_no_room_leaves_after_its_timeout(fields, leaves):
    play = one_quota(4)
    play.add_many("g", 3, "a", on="n0", **OF_FOUR, **fields)
    play.add("x", None, on="n0")
    play.now += 60
    play.add("late", "a", **OF_FOUR, **fields)
    assert play.wait(599).evicted == []
    assert play.wait(3600).running("g") == ([] if leaves else ["g0", "g1", "g2"])


def lender(size, owner_min):
    play = Play(size)
    play.quota("a", owner_min)
    play.quota("b")
    return play


def test_one_whole_gang_goes_and_the_other_is_untouched():
    play = lender(8, owner_min=2)
    play.gang("g", 4, "b", on="n0", since=1)
    play.gang("h", 4, "b", on="n0", since=2)
    play.add("a", "a", 2)
    assert play.settle().evicted == ["h-0", "h-1", "h-2", "h-3"]


def test_elastic_members_go_singly_and_then_the_gang_whole():
    play = lender(6, owner_min=6)
    play.gang("g", 6, "b", minimum=4, on="n0")
    play.add("a0", "a", 2)
    assert len(play.settle().evicted) == 2
    play.add("a1", "a")
    assert len(play.settle().evicted) == 6


def test_a_gang_is_not_broken_up_to_suit_its_budget():
    play = lender(4, owner_min=2)
    play.gang("g", 4, "b", on="n0")
    play.engine.set_disruption_budget(DisruptionBudget("ns", "training", (), allowed=1))
    play.add("a", "a")
    assert "ns/training" in play.wait(600).why("a").message
    assert play.evicted == []


def test_a_member_whose_eviction_was_refused_follows_the_rest_of_its_gang():
    play = lender(2, owner_min=2)
    play.gang("g", 2, "b", on="n0")
    play.add("a", "a")
    list(play.engine.decide(play.now))
    play.delete("g-0")
    play.engine.eviction_refused("g-1", "429", play.now)
    assert play.wait(30).running() == ["a"]


def test_a_gang_whose_evictions_were_all_lost_is_not_evicted_one_member_at_a_time():
    play = lender(2, owner_min=2)
    play.gang("g", 2, "b", on="n0")
    play.add("a", "a")

    def evicted_at(seconds):
        decisions = filter(None, play.engine.decide(play.now + seconds))
        return [sorted(each.pod.name for each in d.per_pod()) for d in decisions]

    assert evicted_at(0) == [["g-0", "g-1"]]
    play.engine.eviction_refused("g-1", "429", play.now)
    assert evicted_at(31) == [["g-1"]]
    assert evicted_at(231) == [["g-0", "g-1"]]


def test_a_gang_within_its_share_reclaims_once_and_larger_ones_not_at_all():
    play = Play(8)
    play.quota("a", 4)
    play.quota("b", 4)
    for name in "wxyz":
        play.gang(name, 2, "a", on="n0")
    for size in (6, 5, 4, 3):
        play.gang(f"of{size}", size, "b")
    for name in {name[0] for name in play.settle().evicted}:
        play.gang(name, 2, "a")
    assert len(play.wait(7200).evicted) == 4
    assert len(play.running("of4")) == 4


def test_a_gang_reclaims_across_nodes_only_what_it_needs():
    play = Play(4, 4, 4)
    play.quota("a", 8)
    play.quota("b")
    for node in play.nodes:
        play.add_many(f"b{node}-", 4, "b", on=node)
    play.gang("g", 3, "a", 2)
    assert (len(play.settle().running("g")), len(play.evicted)) == (3, 6)


def test_a_large_gang_finds_the_victim_that_its_cheapest_first_choices_would_rule_out():
    play = Play(*[8] * 12)
    play.quota("a", 64)
    play.quota("b", 32)
    for index in range(12):
        if index < 4:
            play.add_many(f"single{index}-", 2, "b", 4, on=f"n{index}")
        else:
            play.add(f"big{index}", "b", 8, on=f"n{index}", gang="big", gang_spec=GangSpec(8))
    play.gang("g", 8, "a", 8)
    assert {name[:3] for name in play.settle().evicted} == {"big"}
    assert len(play.running("g-")) == 8


@pytest.mark.parametrize(("created", "gated"), [(10, []), (30, ["last"])])
def test_finished_members_with_no_owner_count_if_they_began_after_this_one_came(created, gated):
    play = one_quota(4)
    play.add_many("g", 3, "a", stage=Stage.SUCCEEDED, created=10, since=20, **OF_FOUR)
    play.add("last", "a", created=created, **OF_FOUR)
    assert play.settle().gated() == gated


def mixed_gang(play, minimum, *sizes):
    for index, size in enumerate(sizes):
        play.add(f"g{index}", "a", size, gang="g", gang_spec=GangSpec(minimum))


def test_a_gang_of_mixed_sizes_is_released_where_only_one_packing_fits():
    play = one_quota(7, 7)
    mixed_gang(play, 6, 3, 3, 2, 2, 2, 2)
    assert play.settle().gated() == []


def test_a_member_that_could_never_start_does_not_hold_up_the_rest():
    play = one_quota(16)
    play.quota("a", 4, 4)
    mixed_gang(play, 2, 8, 1, 1)
    assert play.settle().running() == ["g1", "g2"]


def test_a_gang_whose_pod_group_is_gone_is_still_taken_whole():
    play = lender(4, owner_min=1)
    play.add_many("g", 4, "b", on="n0", gang="g")
    play.add("a", "a")
    assert len(play.settle().evicted) == 4


@pytest.mark.parametrize(("quota", "critical"), [(None, False), ("a", True)])
def test_an_unplaced_gang_that_may_not_be_evicted_leaves_the_engine_at_rest(quota, critical):
    play = one_quota(4)
    play.schedules = False
    play.gang("g", 2, quota, critical=critical)
    assert play.wait(7200).evicted == []


def test_a_link_to_another_namespace_counts_only_if_both_sides_make_it():
    play = one_quota(4)
    play.gang("g", 2, "a")
    play.settle().schedules = False
    hostile = GangSpec(1, timeout=3, group=("ns/g",))
    play.put(play.pods["g-0"]._replace(
        uid="x", name="x", namespace="other", node=None, stage=Stage.GATED, gang_spec=hostile
    ))  # fmt: skip
    assert play.wait(60).evicted == ["x"]


def test_passing_a_hold_on_examines_few_of_the_gangs_behind_it(monkeypatch):
    play = Play(8, hold_after=0)
    play.quota("a", 8, 8)
    for index in range(100):
        play.gang(f"g{index}", 2, "a", 4, created=play.now + index)
    assert play.settle().running() == ["g0-0", "g0-1"]
    examined, verdict = [], Queue.verdict
    monkeypatch.setattr(Queue, "verdict", lambda *given: examined.append(1) or verdict(*given))
    for index in range(20):
        play.delete(f"g{index}-0", f"g{index}-1")
        assert play.settle().running() == [f"g{index + 1}-0", f"g{index + 1}-1"]
    assert len(examined) < 100 + 20 * 10


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_slices_and_a_large_pod_find_the_one_way_to_share_two_racks(order):
    play = Play(pack=())
    play.quota("a", 16)
    for index in order:
        play.node(f"n{index}", 4, labels={"rack": "xy"[index // 2]})
    play.add("there0", None, 3, on="n0")
    play.add("there2", None, 1, on="n2")
    gang = {"gang": "g", "gang_spec": GangSpec(5, roles=(Role("worker", 4), Role("chief", 1)))}
    slices = (Topology("rack", group="worker", slice_size=2, exclusive=True),)
    for ordinal in range(4):
        play.add(f"g{ordinal}", "a", role="worker", ordinal=ordinal, topologies=slices, **gang)
    play.add("chief", "a", 4, role="chief", **gang)
    assert play.settle().pods["chief"].stage is not Stage.GATED
