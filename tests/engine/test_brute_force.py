"""One cycle in a small, full cluster, against a search of every set of victims."""

import random

import pytest

from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Evict
from quotagate.engine.model.objects import Stage
from quotagate.engine.model.policy import Policy
from tests.engine.simulation import brute, makers
from tests.engine.simulation.plain import Plain


def crowded_cluster(rng):
    """Full nodes, and one pod or gang that is within its share and finds no room."""
    # It looks at the first cycle alone, in which no deadline has come.
    policy = Policy(reclaim_delay=0, displace=False, reclaim_deadline=None)

    def pods_of(name):
        template, count, leader, *_ = makers.random_workload(rng, name)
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
    evictions = [action for action in engine.decide(100) if isinstance(action, Evict)]
    evicted = [each.pod for eviction in evictions for each in eviction.per_pod()]
    if evicted:
        assert plain.has_room(unit, None, evicted)
        assert brute.within_budgets(plain, evicted)
        assert brute.sparable(plain, unit, None, evicted) == []
    else:
        assert brute.owed_set(plain, unit, lambda _: True) is None
