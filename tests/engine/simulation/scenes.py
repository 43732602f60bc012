"""Worlds that are made by hand."""

from quotagate.engine.model.objects import Node, Pod, QuotaSpec
from quotagate.engine.model.policy import Policy
from tests.engine.simulation import makers
from tests.engine.simulation.judge import Judge
from tests.engine.simulation.world import World


def circle():
    """By share, by min and by priority, three workloads could each evict the next."""
    world = World(0, Judge())
    world.policy, world.flavors, world.judge = Policy(), [], Judge()
    world.has_policies = world.has_pool = False
    world.teams = ["b", "d"]
    labels = {"zone": "e", "rack": "x", "model": "old"}
    world.truth = {kind: {} for kind in world.truth}
    for name, usable in (("n0", True), ("n1", False)):
        world.truth["node"][name] = Node(
            name, {"cpu": 9, "gpu": 2, "disk": 9}, labels=labels, usable=usable
        )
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
