"""Seeded runs of the engine in an unruly cluster. `make seeds` runs many more."""

from collections import Counter

from quotagate.engine.preemption import ranking
from tests.engine.simulation import users
from tests.engine.simulation.makers import Workload, plain_pod
from tests.engine.simulation.run import simulate
from tests.engine.simulation.scenes import circle

ON_RANDOM_SETTINGS = [*range(25)]
AS_SHIPPED = [*range(35)]
# These have each found a fault.
ON_RANDOM_SETTINGS += [10054, 10145, 10766, 11689, 13771, 14385, 14831, 15527, 15990, 17604, 24608]
ON_RANDOM_SETTINGS += [26732, 27469, 27888, 29876, 31024, 31310, 33131, 34138, 35473, 53980, 59800]
ON_RANDOM_SETTINGS += [60032, 71357, 73468, 73574, 74498, 75341, 78853, 79839, 82453, 84136]
ON_RANDOM_SETTINGS += [90010, 92196, 93174, 97792, 102023, 108192, 2098, 2364, 2528]
ON_RANDOM_SETTINGS += [120090, 125748, 128714, 130549, 134538, 138419, 154332, 158113]
ON_RANDOM_SETTINGS += [201984, 202479, 305359, 308265, 312739, 400537, 500130]
AS_SHIPPED += [7182, 8360, 8427, 10801, 13489, 14026, 14105, 15961, 16323, 16718, 17574, 17926]
AS_SHIPPED += [17637, 26894, 27579, 31892, 31949, 32529, 32564, 35209, 36799, 37192, 56638, 56771]
AS_SHIPPED += [71946, 77713, 78195, 78810, 79113, 84019, 106818, 112159, 124594, 124923]
AS_SHIPPED += [127169, 131198, 134814, 138103, 138152, 146164, 160146, 164160, 168318, 170557]
AS_SHIPPED += [200568, 203182, 203544, 305144, 307575]
ALWAYS_CHECKED = {
    "admissions", "reclaims", "exact reclaims", "owners", "waits", "waits beside a hold",
    "guarantees", "other quotas' victims", "gang starts", "staged starts", "racks", "start times",
    "rights", "notices", "choices of victim", "large pods that got past small ones",
    "Gathering reservations", "Planned reservations", "Draining reservations",
    "Ready reservations", "moves", "moves that ended", "moves that were owed", "rollouts",
    "pod sets that started", "pod sets that waited",
}  # fmt: skip


def run(seeds, *, as_shipped):
    seen = Counter()
    for seed in seeds:
        try:
            seen += simulate(seed, as_shipped=as_shipped)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}" + ", as shipped" * as_shipped) from error
    return seen


def test_the_promises_hold_through_late_repeated_and_lost_events_and_restarts():
    seen = run(ON_RANDOM_SETTINGS, as_shipped=False)
    assert set(seen) >= {*ALWAYS_CHECKED, "minimum run times"}
    assert seen["reclaims"] >= 3 * len(ON_RANDOM_SETTINGS)


def test_they_hold_on_default_settings_too():
    seen = run(AS_SHIPPED, as_shipped=True)
    assert set(seen) >= {
        *ALWAYS_CHECKED,
        "deadlines",
        "victims that no quota limits",
        "parts evicted",
        "stock-outs",
        "requests for nodes",
        "owners beside an autoscaler",
    }


def test_they_hold_where_searches_share_their_surveys(monkeypatch):
    monkeypatch.setattr(ranking, "_FEW_NODES", 0)
    monkeypatch.setattr(ranking, "_SMALL_BRANCH", 2)
    assert run(range(10), as_shipped=True)["reclaims"]


def test_pods_that_ask_for_nothing_contested_start_no_new_round_of_evictions():
    world = circle()
    world.calm(3600)
    before = len(world.judge.evictions)
    for _ in range(20):
        world.workloads["chore"] = Workload(plain_pod("chore", "d", cpu=1), 1)
        world.calm(10)
        users.cancel(world, "chore", succeeds=True)
        world.calm(290)
    assert before and len(world.judge.evictions) == before
