"""Flavors and racks in the engine alone, in CPU time."""

import statistics

from benchmarks.engine import GPU, NOW, cpu_seconds, decide, event_cost, ms, pod, timed, times
from benchmarks.report import Table
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Action, Evict
from quotagate.engine.model.objects import Flavor, GangSpec, Node, QuotaSpec, Topology
from quotagate.engine.model.policy import Policy

FLAVORS = [Flavor(f"model-{n}", GPU, (("model", str(n)),), cost=n + 1) for n in range(4)]
RACK = 16
GANG = 64
QUOTAS = [f"q{index}" for index in range(100)]


def racked(nodes: int, *, flavors: bool, pack: bool = False) -> Engine:
    """Nodes of 8 GPUs. Each rack has one model, and its nodes have the labels either way."""
    engine = Engine(
        Policy(reclaim_delay=0, evictions_per_minute=10**6, pack=(GPU,) if pack else ())
    )
    for flavor in FLAVORS if flavors else ():
        engine.set_flavor(flavor)
    for index in range(nodes):
        rack = index // RACK
        labels = {"host": f"n{index}", "rack": str(rack), "model": str(rack % len(FLAVORS))}
        engine.set_node(Node(f"n{index}", times(8), labels=labels))
    return engine


def one_event(nodes: int, **features: bool) -> float:
    engine = racked(nodes, **features)
    for index, name in enumerate(QUOTAS):
        own = {FLAVORS[index % len(FLAVORS)].key: 2} if features["flavors"] else {}
        engine.set_quota(QuotaSpec(name, {**times(2), **own}, times(100)))
    for index in range(nodes):
        engine.set_pod(pod(QUOTAS[index % len(QUOTAS)], node=f"n{index}"), NOW)
    return event_cost(engine, QUOTAS)


def gang_reclaim(nodes: int, size: int, *, in_one_rack: bool, rounds: int) -> tuple[float, float]:
    """The CPU time of one plan for a gang among full nodes, and its longest stretch with no pause.

    The gang accepts any model, and its quota is guaranteed enough of each.
    """
    engine, wanted = racked(nodes, flavors=True), GANG * size * rounds
    own = dict.fromkeys((flavor.key for flavor in FLAVORS), wanted)
    whole = times(wanted * len(FLAVORS))
    engine.set_quota(QuotaSpec("owner", {**whole, **own}, whole))
    for name in QUOTAS:
        engine.set_quota(QuotaSpec(name, times(0), times(nodes * 8)))
    for index in range(nodes * 4):
        engine.set_pod(pod(QUOTAS[index % len(QUOTAS)], times(2), f"n{index // 4}"), NOW)
    decide(engine)
    spec = GangSpec(GANG, topologies=(Topology("rack"),) if in_one_rack else ())

    def plan(gang: str) -> tuple[float, float]:
        for _ in range(GANG):
            engine.set_pod(pod("owner", times(size))._replace(gang=gang, gang_spec=spec), NOW)
        stretches: list[float] = []
        actions: list[Action | None] = []
        steps = timed(engine.decide(NOW), stretches)
        spent = cpu_seconds(lambda: actions.extend(steps))
        evicted = sum(len(action.leavers) for action in actions if isinstance(action, Evict))
        if evicted != GANG * size // 2:
            raise RuntimeError("the reclaim did not go as the benchmark expects")
        return spent, max(stretches)

    plans = [plan(f"gang-{number}") for number in range(rounds)]
    return statistics.median(spent for spent, _ in plans), max(longest for _, longest in plans)


def measure(shrink: int = 1) -> list[Table]:
    """`shrink` divides the sizes, for a quick check that everything still runs."""
    nodes, rounds = max(5000 // shrink, RACK * GANG // 4), 3 if shrink == 1 else 1
    events = {
        "No flavors": one_event(nodes, flavors=False),
        "4 flavors": one_event(nodes, flavors=True),
        "4 flavors and `--pack`": one_event(nodes, flavors=True, pack=True),
    }
    plans = {
        "64 pods of 2 GPUs, in one rack": gang_reclaim(nodes, 2, in_one_rack=True, rounds=rounds),
        "64 pods of 8 GPUs, in any racks": gang_reclaim(nodes, 8, in_one_rack=False, rounds=rounds),
    }
    plain = events["No flavors"]
    return [
        Table(
            f"One pod event among {nodes:,} nodes",
            ("", "CPU time", "Ratio"),
            [(title, ms(spent, 3), f"{spent / plain:.2f}") for title, spent in events.items()],
        ),
        Table(
            f"A gang's reclaim among {nodes:,} full nodes, with 4 flavors and racks of {RACK}",
            ("", "CPU time", "Longest stretch with no pause"),
            [(title, ms(spent, 1), ms(longest, 1)) for title, (spent, longest) in plans.items()],
        ),
    ]
