"""Seeded runs of the engine in an unruly cluster. `make seeds` runs many more."""

import random
from collections import Counter
from itertools import product

import pytest

from quotagate.engine.cache.ledger import Ledger
from quotagate.engine.cycle import due, find_plan
from quotagate.engine.engine import Engine
from quotagate.engine.fit import quota
from quotagate.engine.fit.verdict import Blocked
from quotagate.engine.model.decisions import Evict, Reason
from quotagate.engine.model.objects import Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy
from quotagate.engine.preemption import candidates, finder, planner, plans, victims
from quotagate.engine.preemption.rules import Judge
from quotagate.engine.queue.pending import Queue
from quotagate.engine.queue.wakeups import Wakeups
from quotagate.engine.report import reasons
from tests.engine.simulation import brute, makers
from tests.engine.simulation import world as world_module
from tests.engine.simulation.judge import Judge as SeededJudge
from tests.engine.simulation.plain import Plain
from tests.engine.simulation.run import simulate, watch
from tests.engine.simulation.world import World

# With the seeds that have found a fault.
SEEDS = [
    *range(70), 102, 184, 200, 205, 312, 313, 420, 469, 512, 531, 561, 563, 568, 577, 585, 666, 724,
    899, 1003, 1072, 1586, 1887, 1958, 2012, 2028, 2415, 2438, 2477, 2585, 3152, 3227, 3440, 3489,
    4085, 4364, 4446, 4739, 4921, 5089, 5116, 5169, 6075, 6343, 6678, 7236, 7790, 7936, 8176, 8776,
    9275, 9593, 10003, 10273, 12112, 12278, 13401, 13706, 14115, 16959, 16994, 17356, 17833, 18107,
    18496, 18583, 18780, 18992,
]  # fmt: skip


def test_the_promises_hold_through_late_repeated_and_lost_events_and_restarts():
    seen = Counter()
    for seed in SEEDS:
        try:
            seen += simulate(seed)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
    assert set(seen) >= {
        "admissions", "reclaims", "exact reclaims", "owners", "waits", "holds", "guarantees",
        "other quotas' victims", "gang starts", "staged starts", "racks", "start times",
        "rights", "notices", "minimum run times", "choices of victim",
    }  # fmt: skip


def test_they_hold_on_default_settings_too():
    seen = Counter()
    for seed in (*range(40), 53, 126, 238, 324, 329, 536, 700920, 701822):
        try:
            seen += simulate(seed, as_shipped=True)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}, as shipped") from error
    assert set(seen) >= {"reclaims", "guarantees", "deadlines", "victims that no quota limits"}


def test_an_engine_that_lets_cores_block_devices_is_caught(monkeypatch):
    monkeypatch.setattr(candidates.Candidates, "ground_by_itself", lambda *_: None)
    with pytest.raises(AssertionError, match="promise 2"):
        for seed in range(200):
            simulate(seed, as_shipped=True)


def test_an_engine_that_does_not_wait_for_the_deadline_is_caught(monkeypatch):
    monkeypatch.setattr(find_plan, "deadline_of", lambda request: request.cache.now)
    with pytest.raises(AssertionError, match="before the deadline"):
        for seed in range(200):
            simulate(seed, as_shipped=True)


def _forget_the_refund(ledger, record, remove=Ledger.remove):
    record.charge = None
    remove(ledger, record)


def _want_too_much(chosen, short_levels=victims.VictimSet.short_levels):
    short = short_levels(chosen)
    return short if short or len(chosen.victim_of) != 1 else {**dict.fromkeys(chosen._asked, 1)}


def _misquote(request, account, gap, share_limit=reasons._share_limit):
    limit = share_limit(request, account, gap)
    return limit._replace(limit=limit.limit - 1)


# Promise 6 has a test of its own. Promise 8 is the service's, and is tested on the control plane.
BROKEN_ENGINES = {
    1: [(quota, "broken_levels", lambda *_, **__: None)],
    2: [(Judge, "owes", lambda *_, **__: False)],
    3: [(Ledger, "remove", _forget_the_refund)],
    4: [(Wakeups, "quotas_changed", lambda *_: None)],
    5: [(victims.VictimSet, "short_levels", _want_too_much)],
    7: [(reasons, "_share_limit", _misquote)],
    9: [(Judge, "_above", lambda *_: True), (candidates, "runtime", lambda _: 0)],
    10: [(module, "spare_members", lambda *_: 99) for module in (candidates, victims)],
}


@pytest.mark.parametrize("promise", BROKEN_ENGINES)
def test_an_engine_that_breaks_a_promise_is_caught(promise, monkeypatch):
    for patch in BROKEN_ENGINES[promise]:
        monkeypatch.setattr(*patch)
    for seed in range(200):
        try:
            simulate(seed)
        except AssertionError as error:
            if f"promise {promise}" in str(error):
                return
    pytest.fail(f"no seed shows that promise {promise} is broken")


def test_an_engine_that_evicts_for_a_workload_and_then_never_starts_it_is_caught(monkeypatch):
    def shun_winners(queue, waiter, verdict=Queue.verdict):
        found = verdict(queue, waiter)
        return Blocked(*found[:3], Reason.NO_NODE, ()) if waiter.workload[0].win else found

    monkeypatch.setattr(Queue, "verdict", shun_winners)
    world = circle()
    world.workloads.pop("urgent")
    small = world.workloads.pop("small")
    world.calm(60)
    world.workloads["small"] = small
    world.calm(3600)
    with pytest.raises(AssertionError, match="promise 5: in vain"):
        world.judge.check_owners(world)


def circle():
    """By share, by min and by priority, three workloads could each evict the next."""
    world = World(0, SeededJudge())
    world.policy, world.flavors, world.has_policies = Policy(), [], False
    labels = {"zone": "e", "rack": "x", "model": "old"}
    world.truth = {kind: {} for kind in world.truth}
    for name, usable in (("n0", True), ("n1", False)):
        world.truth["node"][name] = Node(name, {"cpu": 9, "gpu": 2}, labels=labels, usable=usable)
    for name, least, weight in (("d", 1, 1), ("b", 0, 100)):
        figures = ({"cpu": 0, "gpu": n} for n in (least, 4))
        world.truth["quota"][name] = QuotaSpec(name, *figures, weight={"cpu": 1, "gpu": weight})
    world.workloads = {}
    for name, quota_name, gpus, count, priority in (
        ("small", "d", 1, 2, 0), ("urgent", "d", 2, 1, 9), ("big", "b", 2, 2, 0),
    ):  # fmt: skip
        size, labels = {"cpu": 0, "gpu": gpus}, {"app": name, "user": "u"}
        pod = Pod("", "ns", "", size, size, quota=quota_name, priority=priority, labels=labels)
        world.workloads[name] = makers.Workload(pod, count)
    world.restart()
    world.is_calm = True
    return world


def test_an_engine_whose_evictions_never_stop_is_caught(monkeypatch):
    watch(circle())
    monkeypatch.setattr(planner, "outranks", lambda *_: True)
    # These catch it too, if they happen to look in the middle of a round.
    for check in ("check_owners", "check_rest"):
        monkeypatch.setattr(SeededJudge, check, lambda *_: None)
    with pytest.raises(AssertionError, match="promise 6"):
        watch(circle())


def test_pods_that_ask_for_nothing_contested_start_no_new_round_of_evictions():
    world = circle()
    world.calm(3600)
    before, size = len(world.judge.evictions), {"cpu": 1, "gpu": 0}
    pod = Pod("", "ns", "", size, size, quota="d", grace=0, labels={"app": "chore", "user": "u"})
    for _ in range(20):
        world.workloads["chore"] = makers.Workload(pod, 1)
        world.calm(10)
        world.cancel("chore", succeeds=True)
        world.calm(290)
    assert before and len(world.judge.evictions) == before


def _ignoring(**settings):
    """An engine that runs on other settings than it was given."""
    return [(world_module, "Engine", lambda policy: Engine(policy._replace(**settings)))]


def _highest_first(harm, ground, on_node, priority, made=candidates.Preference):
    return made(harm, ground, on_node, -priority)


def _share_as_min(request, entitlement, view, rights_of=plans.rights_of):
    found = rights_of(request, entitlement, view)
    return [each if each.displaces else each._replace(by_min=each.by_share) for each in found]


FAULTY_EVICTIONS = {
    "no reclaim delay": (_ignoring(reclaim_delay=0), "without its notice"),
    "no minimum run time": (_ignoring(min_run_time=0), "had not run its minimum"),
    "no rate limit": (_ignoring(evictions_per_minute=10**6), "too many evictions"),
    "--reclaim off ignored": (_ignoring(reclaim="share"), "reclaim is off|no right"),
    "--no-displace ignored": (_ignoring(displace=True), "displacing is off"),
    "a share evicts within a share": (
        [(m, "rights_of", _share_as_min) for m in (plans, finder)],
        "no right",
    ),
    "no notice for a new victim": (
        [(due, "_after_notice", lambda due, *_, **__: due)],
        "its notice",
    ),
}


@pytest.mark.parametrize("fault", FAULTY_EVICTIONS)
def test_an_engine_that_evicts_wrongly_is_caught(fault, monkeypatch):
    patches, complaint = FAULTY_EVICTIONS[fault]
    for patch in patches:
        monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=complaint):
        for seed, as_shipped in product(range(200), (False, True)):
            simulate(seed, as_shipped=as_shipped)


def test_an_engine_that_evicts_the_highest_priority_first_is_caught(monkeypatch):
    def reclaim_one_of_two():
        world = circle()
        small = world.workloads["small"].template
        world.workloads = {}
        for name, priority in (("low", 0), ("high", 5)):
            pod = small._replace(quota="b", priority=priority, labels={"app": name, "user": "u"})
            world.workloads[name] = makers.Workload(pod, 1)
        world.calm(60)
        world.workloads["small"] = makers.Workload(small, 1)
        world.calm(120)
        return [eviction.pod.priority for eviction in world.judge.evictions]

    assert reclaim_one_of_two() == [0]
    monkeypatch.setattr(candidates, "Preference", _highest_first)
    with pytest.raises(AssertionError, match="out of order"):
        reclaim_one_of_two()


def crowded_cluster(rng):
    """Full nodes, and one pod or gang that is within its share and finds no room."""
    # It looks at the first cycle alone, in which no deadline has come.
    policy = Policy(reclaim_delay=0, displace=False, reclaim_deadline=None)

    def pods_of(name):
        template, count, leader = makers.random_workload(rng, name)
        template = template._replace(grace=30)
        count = 0 if leader else count
        return [template._replace(uid=f"{name}-{n}", name=f"{name}-{n}") for n in range(count)]

    while True:
        objects = {
            "quota": {n: makers.random_quota(rng, n) for n in (*makers.PARENTS, *makers.LEAVES)},
            "node": {
                n: makers.random_node(rng, n) for n in ("n0", "n1", "n2")[: rng.randint(1, 3)]
            },
            "terms": {},
            "pod": {},
            "disruption_budget": {},
        }
        for name in (f"w{index}" for index in range(8)):
            members = pods_of(name)
            seatings = list(Plain(policy, objects).seatings(members)) if members else []
            if seatings and len(objects["pod"]) + len(members) <= 10:
                for pod, node in zip(members, rng.choice(seatings), strict=True):
                    objects["pod"][pod.uid] = pod._replace(stage=Stage.RUNNING, node=node, since=1)
                if rng.random() < 0.15:
                    budget = makers.random_budget(rng, name, members[0].namespace)
                    objects["disruption_budget"][name] = budget
        if not (unit := pods_of("owner")):
            continue
        unit = unit[: unit[0].gang_spec.min_members if unit[0].gang else 1]
        objects["pod"].update({pod.uid: pod for pod in unit})
        plain = Plain(policy, objects)
        if plain.within_share(unit) and not (
            plain.is_barred(unit, None) or plain.has_room(unit, None)
        ):
            return plain, unit


@pytest.mark.parametrize("seed", range(200))
def test_victims_match_a_brute_force_search(seed):
    plain, unit = crowded_cluster(random.Random(seed))
    engine = Engine(plain.policy)
    for spec in plain.quotas.values():
        engine.set_quota(spec)
    for node in plain.nodes.values():
        engine.set_node(node)
    for budget in plain.budgets:
        engine.set_disruption_budget(budget)
    for pod in plain.pods:
        engine.set_pod(pod, 100)
    evicted = [action.pod for action in engine.decide(100) if isinstance(action, Evict)]
    if evicted:
        assert plain.has_room(unit, None, evicted)
        assert brute.within_budgets(plain, evicted)
        assert brute.sparable(plain, unit, None, evicted) == []
    else:
        assert brute.owed_set(plain, unit, lambda _: True) is None
