"""Moves, in the engine's CPU time: what a plan costs, and what a cluster pays that needs none."""

import statistics
from collections.abc import Callable
from functools import partial

from benchmarks.engine import NOW, ROUNDS, cpu_seconds, decide, event_cost, pod, timed, times
from benchmarks.report import Table
from quotagate.engine.engine import Engine
from quotagate.engine.model.decisions import Reason
from quotagate.engine.model.objects import GangSpec, Node, Pod, QuotaSpec
from quotagate.engine.model.policy import Policy

_SIZES = (500, 5000)


def _replica(index: int, small: Pod) -> Pod:
    name = f"web{index % 200}"
    return small._replace(deployment=name, owner=f"ReplicaSet/{name}-1")


def _old_job(index: int, small: Pod) -> Pod:
    return small._replace(is_job=True, owner=f"Job/train{index}", since=1)


def _scattered(nodes: int, kind: Callable[[int, Pod], Pod], *, move: bool = True) -> Engine:
    """Every node of 8 has two small pods, all within their min."""
    engine = Engine(Policy(move=move))
    engine.set_quota(QuotaSpec("small", times(3 * nodes), times(8 * nodes)))
    engine.set_quota(QuotaSpec("large", times(5 * nodes), times(8 * nodes)))
    for index in range(nodes):
        engine.set_node(Node(f"n{index}", times(8)))
    for index in range(2 * nodes):
        engine.set_pod(kind(index, pod("small", node=f"n{index // 2}")), NOW)
    decide(engine)
    return engine


def _search(engine: Engine, size: int, reason: Reason) -> tuple[float, float]:
    """For a gang of whole nodes: the CPU time, and the longest stretch with no pause."""
    spent, stretches = [], list[float]()
    for number in range(ROUNDS):
        # Each asks for a little less memory, so that none can use what the last one found.
        whole = {**times(8), "memory": times(8)["memory"] - number}
        member = partial(Pod._replace, gang=f"gang{number}", gang_spec=GangSpec(size), created=NOW)
        gang = [member(pod("large", whole)) for _ in range(size)]
        now = NOW + number * 60
        for each in gang:
            engine.set_pod(each, now)
        spent.append(cpu_seconds(partial(list, timed(engine.decide(now), stretches))))
        if (wait := engine.why(gang[0].uid, now)) is None or wait.reason is not reason:
            raise RuntimeError(f"the search did not go as the benchmark expects: {wait}")
        for each in gang:
            engine.remove_pod(each.uid, now)
    return statistics.median(spent), max(stretches)


def measure() -> list[Table]:
    searches = []
    for nodes in _SIZES:
        for title, kind, size, move, reason in (
            ("Replicas are moved for 1 node", _replica, 1, True, Reason.MOVING),
            ("Replicas are moved for 64 nodes", _replica, 64, True, Reason.MOVING),
            ("Replicas are moved for 256 nodes", _replica, 256, True, Reason.MOVING),
            ("Old jobs, so nobody may be moved", _old_job, 1, True, Reason.NO_NODE),
            ("The same, with --no-move", _old_job, 1, False, Reason.NO_NODE),
        ):
            figures = _search(_scattered(nodes, kind, move=move), size, reason)
            searches.append((title, f"{nodes:,}", *(f"{each * 1e3:.1f} ms" for each in figures)))
    events = []
    for nodes in _SIZES:
        costs = (
            event_cost(_scattered(nodes, _replica, move=on), ["small"]) for on in (True, False)
        )
        events.append((f"{nodes:,}", *(f"{cost * 1e6:.0f} µs" for cost in costs)))
    return [
        Table("A search for moves", ("", "Nodes", "CPU", "Longest stall"), searches),
        Table("A pod's event where none is needed", ("Nodes", "Default", "--no-move"), events),
    ]
