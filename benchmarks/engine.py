"""The engine alone, in CPU time."""

import gc
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count

from benchmarks.report import Table
from quotagate.engine.engine import Engine
from quotagate.engine.model.amounts import Amounts
from quotagate.engine.model.decisions import Action, Evict, Release
from quotagate.engine.model.objects import Node, Pod, QuotaSpec, Stage
from quotagate.engine.model.policy import Policy

GPU = "nvidia.com/gpu"
NOW = 1_000_000
ROUNDS = 5
ARRIVALS = 1000
UNIT = {"cpu": 1000, "memory": 4 << 30, GPU: 1}

_numbers = count()


def times(factor: int) -> Amounts:
    return {resource: amount * factor for resource, amount in UNIT.items()}


def pod(quota: str, size: Amounts = UNIT, node: str | None = None) -> Pod:
    number = next(_numbers)
    stage = Stage.RUNNING if node else Stage.GATED
    return Pod(f"u{number}", "ns", f"p{number}", size, size, stage, node, quota, since=number + 1)


def cluster(nodes: int, size: int) -> Engine:
    engine = Engine(Policy(reclaim_delay=0))
    for index in range(nodes):
        engine.set_node(Node(f"n{index}", times(size)))
    return engine


def decide(engine: Engine) -> list[Action]:
    return [action for action in engine.decide(NOW) if action is not None]


def cpu_seconds(work: Callable[[], object]) -> float:
    # As in `serve`, what was loaded at the start is kept out of the collector's sight.
    gc.freeze()
    began = time.process_time()
    work()
    spent = time.process_time() - began
    gc.unfreeze()
    return spent


def median_of_rounds(measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(ROUNDS))


def event_cost(engine: Engine, quotas: list[str], pods: int = ARRIVALS) -> float:
    """A pod comes and is released, then goes: half of that is one event and its decision."""
    arrivals = [pod(name) for name in random.Random(0).choices(quotas, k=pods)]

    def churn() -> None:
        for arrival in arrivals:
            engine.set_pod(arrival, NOW)
            (_,) = decide(engine)
            engine.remove_pod(arrival.uid, NOW)
            decide(engine)

    decide(engine)
    return median_of_rounds(lambda: cpu_seconds(churn)) / len(arrivals) / 2


def among_quotas(leaves: int, *, nested: bool, pods: int = ARRIVALS) -> float:
    engine = cluster(nodes=100, size=1000)
    departments = round(leaves**0.5) if nested else 0
    for index in range(departments):
        engine.set_quota(QuotaSpec(f"d{index}", times(200), times(1000), is_parent=True))
    names = [f"q{index}" for index in range(leaves)]
    for index, name in enumerate(names):
        parent = f"d{index % departments}" if nested else None
        engine.set_quota(QuotaSpec(name, times(2), times(100), parent))
        engine.set_pod(pod(name, node=f"n{index % 100}"), NOW)
    return event_cost(engine, names, pods)


def backlog(waiting: int) -> Engine:
    """100 quotas at their max with pods waiting, beside one that has room."""
    engine = cluster(nodes=100, size=1000)
    engine.set_quota(QuotaSpec("idle", times(2), times(100)))
    for index in range(100):
        engine.set_quota(QuotaSpec(f"q{index}", times(2), times(2)))
    for index in range(waiting + 200):
        engine.set_pod(pod(f"q{index % 100}"), NOW)
    return engine


def beside_backlog(waiting: int, *, pods: int) -> float:
    return event_cost(backlog(waiting), ["idle"], pods)


def within_backlog(waiting: int, *, pods: int) -> float:
    """A pod ends, the next of its quota is released, and another joins the queue."""
    engine = backlog(waiting)
    running = decide(engine)

    def churn() -> None:
        for _ in range(pods):
            ended = running.pop(0)
            engine.remove_pod(ended.pod.uid, NOW)
            running.extend(decide(engine))
            engine.set_pod(pod(ended.quota), NOW)
            decide(engine)

    return median_of_rounds(lambda: cpu_seconds(churn)) / pods / 2


def all_runtimes(siblings: int) -> float:
    rng = random.Random(0)
    engine = cluster(nodes=1, size=siblings * 20)
    names = [f"q{index}" for index in range(siblings)]
    for name in names:
        engine.set_quota(QuotaSpec(name, times(rng.randint(0, 10)), times(rng.randint(50, 200))))
        engine.set_pod(pod(name, times(rng.randint(1, 60))), NOW)

    def after_a_change() -> float:
        engine.set_node(Node(f"extra{next(_numbers)}", UNIT))
        return cpu_seconds(lambda: [engine.runtime(name) for name in names])

    return median_of_rounds(after_a_change)


def reclaim(nodes: int, *, workable: bool) -> tuple[float, float]:
    """The CPU time of one plan among full nodes, and its longest stretch with no pause."""
    engine = cluster(nodes, size=10)
    engine.set_quota(QuotaSpec("owner", times(1000), times(1000)))
    for index in range(100):
        engine.set_quota(QuotaSpec(f"q{index}", times(0), times(1000)))
    for index in range(nodes * 10):
        borrower = pod(f"q{index % 100}", node=f"n{index // 10}")
        engine.set_pod(borrower._replace(preemptible=workable or index % 10 < 7), NOW)
    decide(engine)

    def plan() -> tuple[float, float]:
        owner = pod("owner", times(8))
        engine.set_pod(owner, NOW)
        stretches: list[float] = []
        actions: list[Action | None] = []
        steps = timed(engine.decide(NOW), stretches)
        spent = cpu_seconds(lambda: actions.extend(steps))
        if any(isinstance(action, Evict) for action in actions) != workable:
            raise RuntimeError("the reclaim did not go as the benchmark expects")
        if not workable:
            engine.remove_pod(owner.uid, NOW)
        return spent, max(stretches)

    plans = [plan() for _ in range(ROUNDS)]
    return statistics.median(spent for spent, _ in plans), max(longest for _, longest in plans)


def timed(steps: Iterator[Action | None], stretches: list[float]) -> Iterator[Action | None]:
    last = time.process_time()
    for step in steps:
        now = time.process_time()
        stretches.append(now - last)
        last = now
        yield step
    stretches.append(time.process_time() - last)


def contended(nodes: int, quotas: int, events: int) -> tuple[float, float]:
    """Twice as many GPUs are wanted as there are, in four sizes, and victims come back.

    The CPU time of one event with its decisions, and the longest stretch with no pause.
    """
    rng, engine = random.Random(1), cluster(nodes, size=8)
    for index in range(10):
        share = times(nodes * 8 // 10)
        engine.set_quota(QuotaSpec(f"d{index}", share, times(nodes * 8), is_parent=True))
    for index in range(quotas):
        share = times(nodes * 8 // quotas)
        engine.set_quota(QuotaSpec(f"q{index}", share, times(nodes * 8), f"d{index % 10}"))
    free = {node.name: 8 for node in engine.nodes}
    running: dict[str, Pod] = {}
    stretches: list[float] = []

    def arrive() -> None:
        size = rng.choice((1, 1, 1, 2, 4, 8))
        engine.set_pod(pod(f"q{rng.randrange(quotas)}", times(size)), NOW)

    def end(uid: str) -> None:
        engine.remove_pod(uid, NOW)
        if ended := running.pop(uid, None):
            free[ended.node] += ended.requests[GPU]

    def schedule(release: Release) -> None:
        size = release.pod.requests[GPU]
        fitting = [
            name for name, left in free.items() if left >= size and name not in release.avoid
        ]
        node = min(fitting, key=free.__getitem__, default=None)
        placed = release.pod._replace(
            stage=Stage.RUNNING if node else Stage.UNSCHEDULABLE, node=node
        )
        engine.set_pod(placed, NOW)
        if node:
            free[node] -= size
            running[placed.uid] = placed

    def settle() -> None:
        while (due := engine.next_decision) is not None and due <= NOW:
            for action in list(filter(None, timed(engine.decide(NOW), stretches))):
                if isinstance(action, Release):
                    schedule(action)
                    continue
                for each in action.leavers:
                    end(each.pod.uid)
                    engine.set_pod(pod(each.quota, each.pod.requests), NOW)

    def churn() -> None:
        for _ in range(events // 2):
            end(rng.choice(list(running)))
            settle()
            arrive()
            settle()

    for _ in range(nodes * 5):
        arrive()
    settle()
    stretches.clear()
    return cpu_seconds(churn) / events, max(stretches)


def measure(shrink: int = 1) -> list[Table]:
    """`shrink` divides the sizes, for a quick check that everything still runs."""
    pods = max(ARRIVALS // shrink, 50)
    pairs = {
        "One pod event among 100 and 10,000 quotas, flat": (
            partial(among_quotas, nested=False, pods=pods),
            100,
            10_000,
        ),
        "One pod event among 100 and 10,000 quotas, nested": (
            partial(among_quotas, nested=True, pods=pods),
            100,
            10_000,
        ),
        "One pod event beside 1,000 and 100,000 waiting pods": (
            partial(beside_backlog, pods=pods),
            1000,
            100_000,
        ),
        "One pod event within 1,000 and 100,000 waiting pods": (
            partial(within_backlog, pods=pods),
            1000,
            100_000,
        ),
        "All runtimes of 1,000 and 10,000 contended siblings": (all_runtimes, 1000, 10_000),
    }
    scaling = []
    for title, (cost, *sizes) in pairs.items():
        small, large = (cost(max(size // shrink, 100)) for size in sizes)
        scaling.append((title, ms(small, 3), ms(large, 3), f"{large / small:.2f}"))
    nodes = 5000 // shrink
    hard = {
        "A reclaim among 5,000 full nodes, victims found": reclaim(nodes, workable=True),
        "A reclaim among 5,000 full nodes, no node works": reclaim(nodes, workable=False),
        "One pod event, 500 fragmented nodes and 200 quotas that all want more": contended(
            max(nodes // 10, 20), max(200 // shrink, 10), events=max(160 // shrink, 2)
        ),
    }
    return [
        Table("The engine alone, in CPU time", ("", "Small", "Large", "Ratio"), scaling),
        Table(
            "The engine's hardest decisions",
            ("", "CPU time", "Longest stretch with no pause"),
            [(title, ms(spent, 1), ms(longest, 1)) for title, (spent, longest) in hard.items()],
        ),
    ]


def ms(seconds: float, digits: int) -> str:
    return f"{seconds * 1000:.{digits}f} ms"
