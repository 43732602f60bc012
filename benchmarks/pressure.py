"""The engine in a full cluster, and under large gangs. In CPU time."""

import random
import time

from benchmarks.engine import (
    NOW,
    among_quotas,
    cluster,
    cpu_seconds,
    decide,
    event_cost,
    median_of_rounds,
    pod,
    timed,
    times,
)
from benchmarks.report import Table, ratio_row
from quotagate.engine.model.decisions import Evict, Release
from quotagate.engine.model.objects import GangSpec, QuotaSpec, Stage
from quotagate.engine.model.selectors import Placement, Requirement


def pod_ends(quotas: int, events: int = 200) -> tuple[float, float]:
    """Each quota runs 4 pods and has 10 waiting, on full nodes.

    The time from one pod's end to the next one's release, and the longest stretch with no pause.
    """
    rng, engine, running = random.Random(0), cluster(quotas // 2, size=8), []
    for index in range(quotas):
        engine.set_quota(QuotaSpec(f"q{index}", times(2), times(100)))
    for index in range(quotas * 14):
        node = f"n{index // 8}" if index < quotas * 4 else None
        engine.set_pod(each := pod(f"q{index % quotas}", node=node), NOW)
        running += [each] if node else []
    decide(engine)
    spent, stretches = 0.0, []
    for _ in range(events):
        ended = running.pop(rng.randrange(len(running)))
        began = time.process_time()
        engine.remove_pod(ended.uid, NOW)
        (release,) = filter(None, timed(engine.decide(NOW), stretches))
        spent += time.process_time() - began
        running.append(release.pod._replace(stage=Stage.RUNNING, node=ended.node))
        engine.set_pod(running[-1], NOW)
        engine.set_pod(pod(release.quota), NOW)
        list(timed(engine.decide(NOW), stretches))
    return spent / events, max(stretches)


def gang_reclaims(size: int) -> float:
    """Its members arrive, its victims leave and its members bind, each with a decision after it."""
    engine = cluster(size // 8, size=8)
    engine.set_quota(QuotaSpec("owner", times(size), times(size)))
    engine.set_quota(QuotaSpec("borrower", times(0), times(size)))
    for index in range(size):
        engine.set_pod(pod("borrower", node=f"n{index // 8}"), NOW)
    decide(engine)
    started = []

    def play() -> None:
        actions = []
        for _ in range(size):
            engine.set_pod(pod("owner")._replace(gang="g", gang_spec=GangSpec(size)), NOW)
            actions += decide(engine)
        for action in actions:
            if isinstance(action, Evict):
                for each in action.leavers:
                    engine.remove_pod(each.pod.uid, NOW)
            else:
                node = f"n{len(started) // 8}"
                engine.set_pod(action.pod._replace(stage=Stage.RUNNING, node=node), NOW)
                started.append(action)
            actions += decide(engine)

    spent = cpu_seconds(play)
    if len(started) != size or not isinstance(started[0], Release):
        raise RuntimeError("the gang did not start as the benchmark expects")
    return spent


def beside_selectors(waiting: int, *, distinct: bool) -> float:
    """A tenant's pods wait for a whole node, and another team's pods come and go on those nodes."""
    engine = cluster(100, size=8)
    engine.set_quota(QuotaSpec("tenant", times(0), times(800)))
    engine.set_quota(QuotaSpec("team", times(200), times(200)))
    for index in range(100):
        engine.set_pod(pod("team", node=f"n{index}"), NOW)
    for index in range(waiting):
        selector = (Requirement("example.com/avoid", "NotIn", (str(index * distinct),)),)
        engine.set_pod(pod("tenant", times(8))._replace(placement=Placement(selector)), NOW)
    return event_cost(engine, ["team"])


def measure(shrink: int = 1) -> list[Table]:
    """`shrink` divides the sizes, for a quick check that everything still runs."""
    easy = among_quotas(1000 // shrink, nested=False)
    (small, _), (large, stall) = (pod_ends(n // shrink, 200 // shrink) for n in (1000, 10_000))
    gangs = [median_of_rounds(lambda n=n: gang_reclaims(n // min(shrink, 32))) for n in (256, 1024)]
    alike, distinct = (beside_selectors(2000 // shrink, distinct=each) for each in (False, True))
    rows = [
        ratio_row(
            "A pod ends among 1,000 contended quotas, against an uncontended event", small, easy
        ),
        ratio_row("The same among 10,000, against 1,000", large, small),
        ("Its longest stretch with no pause", f"{stall * 1000:.1f} ms", "", ""),
        ratio_row("A gang of 1,024 arrives and reclaims, against one of 256", gangs[1], gangs[0]),
        ratio_row("An event beside 2,000 distinct selectors, against 2,000 alike", distinct, alike),
    ]
    return [Table("The engine under pressure, in CPU time", ("", "Cost", "Against", "Ratio"), rows)]
