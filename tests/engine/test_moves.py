"""Moving pods so that a workload within its min finds whole nodes."""

import pytest

from quotagate.engine.model.decisions import Cause, Reason, ReservationState, Wait
from quotagate.engine.model.objects import GangSpec, OwnerNotes, Stage, Topology
from quotagate.engine.model.terms import Allowance, ComingWindow, Terms
from tests.engine.strict import DAY, HOUR, MINUTE, SteeredPlay

WEB = {"owner": "ReplicaSet/web-1", "deployment": "web", "labels": {"app": "web"}}


def scattered(nodes=4, pod=lambda _: WEB, **policy):
    """Quota a has two small pods on each node of 8. Quota b's min is all the rest."""
    play = SteeredPlay(**policy)
    play.quota("a", 2 * nodes, 2 * nodes)
    play.quota("b", 6 * nodes)
    play.returning.add("a")
    for index in range(nodes):
        play.node(f"n{index}", 8, labels={"rack": f"r{index // 2}"})
    for index in range(2 * nodes):
        play.add(f"a{index}", "a", on=f"n{index // 2}", **pod(index))
    return play.settle()


def job(index):
    return {"owner": f"Job/j{index}", "is_job": True}


def moved(play):
    assert {each.cause for each in play.evictions} <= {Cause.MOVED}
    return len(play.evictions)


@pytest.mark.parametrize("as_gang", [True, False])
def test_replicas_are_moved_one_at_a_time_and_all_run_again(as_gang):
    play = scattered().wait(DAY)
    play.gang("big", 3, "b", 8) if as_gang else play.add_many("big", 3, "b", 8)
    play.settle()
    assert play.why(play.gated()[0]).reason is Reason.MOVING
    notices = [play.engine.notice(name) for name in play.running("a")]
    assert [each.at for each in notices if each] == [play.now + 30] * 6
    for _ in range(10 * MINUTE):
        play.wait(1)
        assert (
            sum(bool(p.node) and not p.grace_ends for p in play.pods.values() if p.quota == "a")
            >= 7
        )
    assert (moved(play), len(play.running("a")), len(play.running("big"))) == (6, 8, 3)
    for each in play.evictions:
        (replacement,) = play.running(f"{each.pod.name}~")
        assert play.pods[replacement].node == each.to_node
        assert each.message.endswith(f"Room for its replacement is reserved on {each.to_node}")
    assert play.engine.reservations() == []


def test_old_jobs_stay_and_the_best_node_is_held():
    play = scattered(pod=job).wait(DAY)
    play.add("big", "b", 8)
    wait = play.wait(6 * MINUTE).why("big")
    assert (play.evictions, wait.reason) == ([], Reason.NO_NODE)
    assert wait.reservation is ReservationState.GATHERING
    assert "Room on n0 is held for it" in wait.message
    assert "waits for ns/a0, ns/a1 to end" in wait.message


def test_young_jobs_are_moved_together():
    play = scattered(pod=job).wait(MINUTE)
    play.add("big", "b", 8)
    play.wait(61)
    assert (moved(play), play.running("big"), len(play.running("a"))) == (2, ["big"], 8)


def test_a_young_gang_is_moved_whole_and_keeps_to_one_rack():
    play = SteeredPlay()
    for name, rack in (("n0", "x"), ("n1", "x"), ("n2", "y")):
        play.node(name, 8, labels={"rack": rack})
    play.quota("a", 8, 8), play.quota("b", 16)
    play.returning.add("a")
    play.add("old", "a", 4, on="n2")
    member = {"gang": "g", "gang_spec": GangSpec(2), **job(0)}
    for index in range(2):
        play.add(f"g{index}", "a", 2, on=f"n{index}", **member)
    play.add_many(
        "big", 2, "b", 8, gang="big", gang_spec=GangSpec(2, topologies=(Topology("rack"),))
    )
    play.wait(2 * MINUTE)
    assert [(len(each.leavers), each.whole) for each in play.decisions] == [(2, True)]
    assert [play.pods[name].node for name in play.running("g")] == ["n2", "n2"]
    assert len(play.running("big")) == 2


@pytest.mark.parametrize(
    ("fields", "is_moved"),
    [
        ({"owner": None, "deployment": None}, False),
        ({"owner": None, "deployment": None, "movable": True}, False),
        ({"owner": "StatefulSet/db", "deployment": None}, False),
        ({"owner": "StatefulSet/db", "deployment": None, "movable": True}, True),
        ({"preemptible": False}, False),
        ({"movable": False}, False),
        ({"has_local_storage": True}, False),
        ({"has_local_storage": True, "movable": True}, True),
        ({"fragile": True, "movable": True}, False),
    ],
)
def test_who_may_be_moved(fields, is_moved):
    play = scattered(pod=lambda _: WEB | fields).wait(DAY)
    play.add("big", "b", 8)
    assert (moved(play.wait(HOUR)), play.running("big")) == ((2, ["big"]) if is_moved else (0, []))


@pytest.mark.parametrize(
    "obstacle",
    [
        lambda play: play.budget("web", 0, app="web"),
        lambda play: play.engine.set_terms("a", Terms(min_run_time=2 * DAY)),
        lambda play: play.engine.set_terms("a", Terms(stop=Wait(Reason.PAUSED, "it is paused"))),
        lambda play: play.engine.set_owner_notes("ns/Deployment/web", OwnerNotes(movable=False)),
        lambda play: play.engine.set_owner_notes(
            "ns/Deployment/web", OwnerNotes(None, play.now - HOUR)
        ),
        lambda play: play.change("a7", owner="ReplicaSet/web-2"),
        lambda play: play.change("a7", ready=False),
        lambda play: play.quota("b", 4),
    ],
)
def test_what_keeps_replicas_where_they_are(obstacle):
    play = scattered().wait(DAY)
    obstacle(play)
    play.add("big", "b", 8)
    assert play.wait(HOUR).evictions == []


@pytest.mark.parametrize("setting", [{"move": False}, {"reclaim": "off"}])
def test_moves_can_be_switched_off(setting):
    play = scattered(**setting)
    play.add("big", "b", 8)
    assert play.wait(HOUR).evictions == []


def test_a_lone_replica_stays():
    play = scattered(pod=lambda index: {"owner": f"ReplicaSet/r{index}", "deployment": f"d{index}"})
    play.add("big", "b", 8)
    assert play.wait(HOUR).evictions == []


def test_nobody_is_moved_if_one_of_them_would_have_no_node():
    play = SteeredPlay(8, 8, 8)
    play.quota("a", 15), play.quota("b", 9)
    for index in range(3):
        play.add(f"a{index}", "a", 5, on=f"n{index}", **WEB)
    play.add("big", "b", 8)
    assert play.wait(HOUR).evictions == []


def test_an_owners_pods_are_moved_once_a_day():
    play = scattered().wait(DAY)
    play.add("first", "b", 8)
    play.wait(HOUR).add("second", "b", 8)
    assert (moved(play.wait(HOUR)), play.gated()) == (2, ["second"])
    play.wait(DAY).add("any news", "b", {"cpu": 0})
    assert play.wait(HOUR).running("second") == ["second"]


def test_a_replacement_that_never_becomes_ready_stops_the_rest():
    play = scattered().wait(DAY)
    play.gang("big", 3, "b", 8)
    play.wait(31)
    play.change(play.gated("a")[0], ready=False)
    assert moved(play.wait(3 * HOUR)) == 1
    assert {row.state for row in play.engine.reservations()} <= {ReservationState.GATHERING}
    assert not any(map(play.engine.notice, play.running()))


def test_no_other_pod_takes_the_room_of_a_replacement():
    play = scattered(2).wait(DAY)
    play.quota("c", 0)
    play.add("big", "b", 8)
    play.settle().add_many("loan", 8, "c")
    play.wait(HOUR)
    assert (len(play.running("a")), play.running("big"), len(play.running("loan"))) == (
        4,
        ["big"],
        4,
    )


def test_moves_that_are_no_longer_needed_are_dropped():
    play = scattered().wait(DAY)
    play.add("big", "b", 8)
    play.wait(10).node("new", 8)
    assert (play.wait(HOUR).evictions, play.running("big")) == ([], ["big"])
    assert play.engine.reservations() == []


def test_a_new_leader_moves_no_replacement_again():
    play = scattered().wait(DAY)
    play.gang("big", 3, "b", 8)
    play.wait(31)
    (first,) = play.evictions
    play.restart()
    play.engine.set_owner_notes("ns/Deployment/web", OwnerNotes(moved_at=first.moved_at))
    play.wait(HOUR)
    assert all("~" not in each.pod.name for each in play.evictions)
    assert all(pod.stage is Stage.RUNNING for pod in play.pods.values() if pod.quota == "a")


@pytest.mark.parametrize("steps", range(1, 5))
def test_a_large_plan_copes_with_pods_that_end_while_it_is_made(steps):
    play = scattered(nodes=40).wait(DAY)
    play.gang("big", 24, "b", 8)
    for number, action in enumerate(play.engine.decide(play.now)):
        assert action is None
        if number == steps:
            play.delete("a0", "a79")
            play.add("outsider", None, 6, on="n30")
    play.wait(2 * HOUR)
    assert (len(play.running("big")), len(play.running("a"))) == (24, 78)


@pytest.mark.parametrize(
    ("quota", "terms"),
    [
        (
            "a",
            lambda _: Terms(allowance=Allowance({"gpu": 1}, Wait(Reason.BUDGET_SPENT, "x"), False)),
        ),
        ("b", lambda now: Terms(coming=ComingWindow(now + HOUR, {"gpu": 32}, ""))),
    ],
)
def test_nobody_is_moved_whose_limit_could_keep_its_replacement_out(quota, terms):
    play = scattered(pod=lambda _: WEB | {"max_run_time": 10 * HOUR})
    play.engine.set_terms(quota, terms(play.now))
    play.add("big", "b", 8)
    assert play.wait(30 * MINUTE).evictions == []


def test_a_budget_that_stops_the_moves_is_named_and_they_begin_once_it_allows_them():
    play = scattered()
    play.budget("web", 0, app="web")
    play.add("big", "b", 8)
    assert play.settle().why("big").budgets == ("ns/web",)
    play.budget("web", 1, app="web")
    assert play.settle().why("big").reason is Reason.MOVING
