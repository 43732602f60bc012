"""Waits and evictions are data, and a tenant's sentence names nothing of another namespace."""

from types import SimpleNamespace

import pytest

from quotagate.engine.model.decisions import Cause, Reason, ReservationState
from quotagate.engine.model.objects import (
    DisruptionBudget,
    Flavor,
    GangSpec,
    Pod,
    SharedClaim,
    Stage,
)
from quotagate.engine.model.terms import Terms
from quotagate.engine.model.wording import PodList, named_placeholder, render
from quotagate.engine.preemption.obstacles import Obstacles, describe
from quotagate.engine.queue.backoff import BackoffTable
from tests.engine.stage import Play
from tests.engine.strict import HOUR, MINUTE, StrictPlay, cheap_and_dear

LINKED = ("ns/g", "secret/secret")


def foreign(play, quota, size=1, on=None, uid="secret", **fields):
    """A pod of another namespace than the stories' own. Its every name is a secret."""
    play.add(uid, quota, size, on, **fields)
    pod = play.pods[uid]
    play.delete(uid)
    play.put(pod._replace(namespace="secret"))


def lent(**policy):
    play = Play(1, **policy)
    play.quota("a", 1)
    play.quota("b")
    foreign(play, "b", on="n0")
    play.add("a", "a")
    return play


def budgets(play, *names):
    for name in names:
        play.engine.set_disruption_budget(DisruptionBudget("secret", name, (), allowed=0))
    return play


def planned():
    return lent(reclaim_delay=30)


def draining():
    play = lent()
    play.lingers = True
    return play


def under_a_budget():
    return budgets(lent(reclaim_deadline=None), "secret")


def under_two_budgets():
    return budgets(lent(reclaim_deadline=None), "secret", "secret-2")


def overruling_a_budget():
    return budgets(lent(), "secret")


def refused():
    play = lent(reclaim_deadline=None)
    list(play.engine.decide(play.now))
    play.engine.eviction_refused("secret", 'pods "secret" is forbidden', play.now)
    return play


def behind_a_hold():
    play = Play(2)
    play.quota("a", 2, 2)
    play.add("old", "a", on="n0", max_run_time=HOUR)
    foreign(play, "a", 2)
    play.wait(MINUTE).add("a", "a")
    return play


def behind_a_rival():
    play = cheap_and_dear()
    foreign(play, "b", stage=Stage.UNSCHEDULABLE, since=play.now)
    play.add("a", "a")
    return play.wait(MINUTE)


def linked(size=1, minimum=1, **fields):
    play = StrictPlay(2)
    play.quota("a", 2)
    foreign(play, "a", size, gang="secret", gang_spec=GangSpec(minimum, 3, LINKED))
    play.add("a", "a", gang="g", gang_spec=GangSpec(1, 3, LINKED), **fields)
    return play


def linked_to_an_absent_gang():
    play = linked()
    play.delete("secret")
    return play


def timed_out():
    play = linked()
    play.unplaceable.add("secret")
    return play.wait(MINUTE)


@pytest.mark.parametrize(
    ("story", "reason", "fields"),
    [
        (planned, Reason.RECLAIM_PLANNED, {"reservation": ReservationState.PLANNED}),
        (draining, Reason.RECLAIMING, {"reservation": ReservationState.DRAINING}),
        (under_a_budget, Reason.DISRUPTION_BUDGET, {"budgets": ("secret/secret",)}),
        (
            under_two_budgets,
            Reason.DISRUPTION_BUDGET,
            {"budgets": ("secret/secret", "secret/secret-2")},
        ),
        (overruling_a_budget, Reason.RECLAIM_DEADLINE, {"budgets": ("secret/secret",)}),
        (refused, Reason.EVICTION_REFUSED, {}),
        (behind_a_hold, Reason.ROOM_HELD, {"holder": "secret"}),
        (behind_a_rival, Reason.NO_NODE, {"rival": "secret"}),
        (linked_to_an_absent_gang, Reason.GANG_INCOMPLETE, {"gang": "secret/secret"}),
        (lambda: linked(minimum=2), Reason.GANG_INCOMPLETE, {"gang": "secret/secret"}),
    ],
)
def test_a_wait_names_what_is_in_its_way_only_to_those_who_may_know(story, reason, fields):
    wait = story().settle().why("a")
    assert wait.reason is reason
    for name, value in fields.items():
        found = getattr(wait, name)
        assert (found.name if isinstance(found, Pod) else found) == value
    assert "secret/secret" in wait.message and "secret/secret" in wait.message_for("secret")
    assert "secret" not in wait.message_for("ns")
    assert "of another namespace" in wait.message_for("ns")


def test_a_standoff_does_not_name_the_winner_to_another_tenant():
    play, obstacles = planned(), Obstacles()
    obstacles.winner = SimpleNamespace(pod=play.pods["secret"])
    wait = describe(obstacles, None, BackoffTable(signal=print))
    assert "secret" in wait.message and "secret" not in wait.message_for("ns")


def test_a_notice_and_its_eviction_name_the_pod_that_gets_the_room_only_to_its_own():
    play = planned().settle()
    notice = play.engine.notice("secret")
    assert "Z to make room for pod ns/a: quota a" in notice.warning_for("ns")
    assert "Z to make room for a pod of another namespace: " in notice.warning_for("secret")
    [eviction] = play.wait(30).evictions
    assert eviction.message == notice.message == eviction.message_for("ns")
    assert eviction.message_for("secret").startswith("Evicted to make room for a pod of another")


def test_a_timeout_takes_linked_gangs_in_one_decision_and_says_whose_it_is():
    [decision] = timed_out().decisions
    assert (decision.cause, decision.gang) == (Cause.GANG_TIMEOUT, "secret/secret")
    assert sorted(each.pod.name for each in decision.leavers) == ["a", "secret"]
    assert not any("secret" in each.message_for("ns") for each in decision.per_pod())


@pytest.mark.parametrize(
    ("keys", "told"),
    [
        ("a/x", "a/x"),
        ("ab/x", "a pod of another namespace"),
        ("b/x a/y b/z c/z", "a/y and 3 pods of other namespaces"),
    ],
)
def test_victims_of_other_namespaces_are_only_counted(keys, told):
    pods = tuple(Pod(key, *key.split("/"), {}, {}) for key in keys.split())
    assert render(PodList(pods), "a") == told


def test_a_pod_to_come_is_private_and_what_a_quota_keeps_is_not():
    to_come = named_placeholder(Pod("1", "b", "x (a pod still to come)", {}, {}))
    assert render(to_come, "a") == "a gang's pod that is still to come"
    kept = "gpu that quota b keeps"
    assert render(named_placeholder(Pod("2", "", kept, {}, {})), "a") == kept


@pytest.mark.parametrize(("node", "maximum", "assumes_room"), [(2, 9, False), (9, 2, True)])
def test_a_hold_says_until_when_and_what_its_start_time_assumes(node, maximum, assumes_room):
    play = Play(node)
    play.quota("a", 2, maximum)
    play.add("old", "a", on="n0", max_run_time=HOUR)
    play.add("large", "a", 2)
    wait = play.wait(MINUTE).why("large")
    assert wait.reservation is ReservationState.GATHERING and wait.held_until > play.now
    assert wait.starts_by and wait.assumes_room is assumes_room


def names(play):
    return sorted(sorted(each.pod.name for each in one.leavers) for one in play.decisions)


def test_a_reclaim_makes_one_decision_for_each_workload():
    play = Play(8)
    play.quota("a", 8)
    play.quota("b")
    play.quota("c")
    play.gang("g", 2, "b", on="n0", group=("ns/g", "ns/h"))
    play.gang("h", 1, "c", on="n0", group=("ns/g", "ns/h"))
    claim = SharedClaim("ns/c", {"gpu": 3}, {"gpu": 3})
    play.add_many("user", 2, "b", 0, on="n0", shared_claims=(claim,))
    play.add_many("single", 2, "b", on="n0")
    play.add("a", "a", 8)
    assert names(play.settle()) == [
        *(["g-0", "g-1", "h-0"], ["single0"], ["single1"], ["user0", "user1"])
    ]
    assert {each.for_pod.name for each in play.decisions} == {"a"}
    assert {each.pod.name: each.quota for each in play.evictions}["h-0"] == "c"


def test_the_elastic_members_that_one_plan_takes_are_one_decision():
    play = Play(4)
    play.quota("a", 2)
    play.quota("b")
    play.gang("g", 4, "b", minimum=1, on="n0")
    play.add("a", "a", 2)
    [decision] = play.settle().decisions
    assert (len(decision.leavers), decision.whole) == (2, False)


@pytest.mark.parametrize("cause", [Cause.RUN_TIME_LIMIT, Cause.DRAINED])
def test_a_gang_is_stopped_in_one_decision_and_in_one_more_at_the_deadline(cause):
    play = StrictPlay(4)
    limit = MINUTE if cause is Cause.RUN_TIME_LIMIT else None
    play.quota("a", 4)
    play.gang("g", 3, "a", on="n0", max_run_time=limit, grace=2 * HOUR)
    if cause is Cause.DRAINED:
        play.engine.set_terms("a", Terms(drain=True))
    assert names(play.wait(HOUR)) == [["g-0", "g-1", "g-2"]] * 2
    first, second = play.decisions
    assert first.cause is second.cause is cause
    assert [each.grace for each in (*first.leavers, *second.leavers)] == [None] * 3 + [30] * 3


@pytest.mark.parametrize("is_refused", [True, False])
def test_what_is_left_of_a_broken_gang_is_evicted_again_in_one_decision(is_refused):
    play = Play(3)
    play.quota("a", 1)
    play.quota("b")
    play.gang("g", 3, "b", on="n0")
    play.add("a", "a")
    list(play.engine.decide(play.now))
    play.delete("g-0")
    if is_refused:
        for name in ("g-1", "g-2"):
            play.engine.eviction_refused(name, "429", play.now)
    assert play.engine.is_evicted("g-1") != is_refused
    assert names(play.wait(HOUR)) == [["g-1", "g-2"]]


@pytest.mark.parametrize(("their_min", "is_blamed"), [(0, True), (4, False)])
def test_a_budget_is_the_reason_only_if_the_pod_could_start_without_it(their_min, is_blamed):
    play = Play(8, 8, reclaim_deadline=None)
    play.quota("a", 12)
    play.quota("b", their_min, 8)
    play.add("api", "a", 4, on="n1", preemptible=False)
    play.add_many("b", 2, "b", 4, on="n0", labels={"app": "b"})
    play.engine.set_disruption_budget(DisruptionBudget("ns", "keep", (), allowed=0))
    play.add("large", "a", 8)
    assert (play.settle().why("large").reason is Reason.DISRUPTION_BUDGET) == is_blamed


def calling_in_loans():
    play = StrictPlay(8, 8, reclaim_delay=30)
    for name, least in (("owner", 8), ("window", 0), ("b", 0)):
        play.quota(name, least)
    for node in play.nodes:
        play.add_many(f"b-{node}-", 2, "b", 4, on=node)
    terms = Terms(min={"gpu": 8}, lending_limit={"gpu": 0}, calls_in_loans=True)
    play.engine.set_terms("window", terms)
    return play.settle()


def test_a_pod_of_a_quota_that_is_calling_in_its_loans_is_not_told_that_it_is_over_its_share():
    play = calling_in_loans()
    play.add("mine", "window")
    wait = play.settle().why("mine")
    assert wait.reason is Reason.ROOM_HELD
    assert "the loans that quota window calls in are not back yet" in wait.message


def test_borrowers_that_another_plan_has_named_are_not_said_to_be_within_their_min():
    play = calling_in_loans()
    play.add("mine", "owner", 4)
    assert "within their own min" not in play.settle().why("mine").message


@pytest.mark.parametrize(
    ("cores", "gpus", "opening"),
    [
        (9000, 1, "Waiting for 1 gpu: that is beyond quota a's share of 0, and too little is left"),
        (1000, 2, "Waiting for 1 cpu: that is beyond quota a's share of 0, and too little is left"),
    ],
)
def test_a_borrower_is_told_of_the_resource_that_it_cannot_borrow(cores, gpus, opening):
    play, size = Play(), {"cpu": 1000, "gpu": 1}
    play.engine.set_flavor(Flavor("h100", "gpu", (("model", "h100"),)))
    play.node("n", {"cpu": cores, "gpu": gpus}, labels={"model": "h100"})
    play.quota("a", {"cpu": 0, "gpu": 0}, {"cpu": 9000, "gpu": 9})
    play.quota("b", {"cpu": cores, "gpu": gpus}, {"cpu": 90_000, "gpu": 9})
    play.add("runs", "b", size, on="n")
    play.add("too-large", "b", {"cpu": 10_000, "gpu": 4})
    play.add("borrower", "a", size)
    assert play.settle().why("borrower").message.startswith(opening)
