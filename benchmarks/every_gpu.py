"""What parts of cards and an autoscaler cost the engine, in CPU time."""

from collections.abc import Callable

from benchmarks.engine import GPU, NOW, UNIT, cpu_seconds, decide, median_of_rounds, pod, times
from benchmarks.report import Table
from quotagate.engine.engine import Engine
from quotagate.engine.model.autoscaling import NodeGroup
from quotagate.engine.model.cards import Part, Via
from quotagate.engine.model.fractions import part_of
from quotagate.engine.model.objects import Node, Pod, QuotaSpec
from quotagate.engine.model.policy import Policy


def _half(whole: Pod) -> Pod:
    rest = {resource: amount for resource, amount in UNIT.items() if resource != GPU}
    part = Part(GPU, 1, Via.SCHEDULER, part_of(1, 2))
    return whole._replace(requests=rest, charge=rest, parts=(part,))


def _admissions(nodes: int, pods: int, shape: Callable[[Pod], Pod], groups: int) -> tuple[str, str]:
    """On nodes that have three such pods each: an admission in the webhook, with its refund."""
    engine = Engine(Policy())
    engine.set_quota(QuotaSpec("a", times(8 * nodes), times(8 * nodes)))
    for index in range(nodes):
        engine.set_node(Node(f"n{index}", times(8)))
    for index in range(3 * nodes):
        engine.set_pod(shape(pod("a", node=f"n{index // 3}")), NOW)
    engine.set_node_groups([NodeGroup(f"g{index}", times(80)) for index in range(groups)])
    decide(engine)
    arrivals, admitted = [shape(pod("a")) for _ in range(pods)], set()

    def churn() -> None:
        for arrival in arrivals:
            if engine.reserve(arrival, NOW):
                admitted.add(arrival.uid)
            engine.remove_pod(arrival.uid, NOW)

    spent = median_of_rounds(lambda: cpu_seconds(churn))
    return f"{spent / pods * 1e6:.0f} µs", f"{len(admitted) / pods:.0%}"


def measure(sizes: tuple[int, ...] = (500, 5000), pods: int = 1000) -> list[Table]:
    cases: tuple[tuple[str, Callable[[Pod], Pod], int], ...] = (
        ("Whole GPUs", lambda whole: whole, 0),
        ("The same, beside 20 node groups", lambda whole: whole, 20),
        ("Halves of a card, fitted by card", _half, 0),
    )
    rows = [
        (title, f"{nodes:,}", *_admissions(nodes, pods, shape, groups))
        for nodes in sizes
        for title, shape, groups in cases
    ]
    return [Table("An admission in the webhook", ("", "Nodes", "CPU", "With no gate"), rows)]
