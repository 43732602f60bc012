"""Gangs whose roles have racks of their own: they start exactly when some seating suits them."""

from collections import Counter, defaultdict
from itertools import product

from quotagate.engine.model.objects import GangSpec, Role, Stage, Topology
from tests.engine.simulation import makers, users


def check(world, nodes):
    rng = world.extra_rng
    for turn in range(6):
        for index in range(nodes):
            if gpus := rng.choice([0, 0, 1, 2, 3]):
                # It is in no quota, so it is never evicted.
                pod = makers.plain_pod(f"there{turn}-{index}", None, gpu=gpus)
                pod = pod._replace(uid=pod.labels["app"], name=pod.labels["app"])
                world.write("pod", pod.uid, pod._replace(stage=Stage.RUNNING, node=f"n{index}"))
        world.catch_up()
        members = _random_gang(rng, name := f"sets{turn}")
        plain = world.plain()
        has_share = plain.policy.lends_leftovers and not plain.policy.guarantee_usage
        could_start = any(_suits(plain, members, each) for each in _seatings(plain, members))
        world.workloads[name] = makers.Workload(members[0], len(members), members=members)
        world.calm(10)
        pods = world.pods_of(name)
        if any(pod.node for pod in pods):
            world.judge.seen["pod sets that started"] += 1
            assert all(pod.node for pod in pods), "promise 10: a gang started in part"
            assert _keeps_to_its_racks(plain, pods, [p.node for p in pods]), (
                "a pod set left its rack"
            )
        elif has_share:
            world.judge.seen["pod sets that waited"] += 1
            assert not could_start, f"promise 4: {name} fits"
        users.cancel(world, name)
        for pod in [pod for pod in world.truth["pod"].values() if pod.quota is None]:
            world.delete(pod)
        world.calm(10)


def _random_gang(rng, name):
    pods, roles = [], []
    for role in ("one", "two")[: rng.choice([1, 2, 2])]:
        count, gpus = rng.choice([1, 2, 2, 4 if role == "one" else 1]), rng.choice([1, 2, 2, 4])
        topology = rng.choice(
            [
                Topology("rack", group=role),
                Topology("rack", group=role),
                Topology("rack", group=role, slice_size=min(count, 2)),
                Topology("rack", group=role, slice_size=max(count // 2, 1), exclusive=True),
                None,
            ]
        )
        pod = makers.plain_pod(name, "b", gpu=gpus)._replace(gang=name, role=role)
        pod = pod._replace(topologies=(topology,) if topology else ())
        pods += [pod._replace(ordinal=ordinal) for ordinal in range(count)]
        roles.append(Role(role, count))
    spec = GangSpec(len(pods), roles=tuple(roles))
    return tuple(pod._replace(gang_spec=spec) for pod in pods)


def _seatings(plain, pods):
    return product(plain.nodes, repeat=len(pods))


def _suits(plain, pods, seating):
    taken = Counter()
    for pod, node in (*plain.on_nodes, *zip(pods, seating, strict=True)):
        taken[node] += pod.requests["gpu"]
    has_room = all(gpus <= plain.nodes[node].allocatable["gpu"] for node, gpus in taken.items())
    return has_room and _keeps_to_its_racks(plain, pods, seating)


def _keeps_to_its_racks(plain, pods, seating):
    racks = defaultdict(set)
    for pod, node in zip(pods, seating, strict=True):
        for topology in pod.topologies:
            part = pod.ordinal // topology.slice_size if topology.slice_size else 0
            racks[topology, part].add(plain.nodes[node].labels["rack"])
    exclusive = [min(each) for (topology, _), each in racks.items() if topology.exclusive]
    return all(len(each) == 1 for each in racks.values()) and len({*exclusive}) == len(exclusive)
