"""A cluster with no room: a backlog drains, and then an owner takes half of it back.

The bare scheduler has no quotas. Its backlog is its own queue of unschedulable pods, and its
nearest thing to reclaim is preemption by pods of a higher priority.
"""

import asyncio
import statistics
import time

from benchmarks.cluster import workload
from benchmarks.cluster.contenders import BARE, CONTENDERS, IDLE, NATIVE, QUOTAGATE
from benchmarks.cluster.rig import Rig
from benchmarks.cluster.rounds import Results, play
from benchmarks.cluster.workload import Sizes
from benchmarks.report import Table
from quotagate.kube.objects import Json
from quotagate.kube.resources import PRIORITY_CLASSES

_OWNER, _BORROWER = workload.TEAMS[:2]
_URGENT = "urgent"
_PAUSE_SECONDS = 0.02


def measure(sizes: Sizes, rounds: int) -> list[Table]:
    results = play(_scenario, (BARE, QUOTAGATE), sizes, rounds)
    draining = {
        "freed": ("A pod ends, to the next one's release", 1, "ms"),
        "replaced": ("A pod ends, to the next one's bind", 1, "ms"),
        "drained": ("Pods end in a burst: binds a second", 0, ""),
    }
    reclaiming = {
        "first eviction": ("The owner's first create, to the first victim gone", 1, "ms"),
        "reclaimed": ("The owner's first create, to its last bind", 2, "s"),
        "evictions": ("Evictions", 0, ""),
    }
    return [
        _table(f"A backlog of {sizes.backlog} pods draining", results, draining),
        _table(f"Reclaiming {sizes.reclaimed} pods, half of a full cluster", results, reclaiming),
    ]


async def _scenario(rig: Rig, contender: str) -> dict[str, float]:
    half = rig.sizes.reclaimed
    await rig.add_nodes(half, 2)
    await rig.admin.create(PRIORITY_CLASSES, {"metadata": {"name": _URGENT}, "value": 1000})
    quotas = [workload.elastic_quota(team, half, 2 * half) for team in (_OWNER, _BORROWER)]
    async with CONTENDERS[contender](rig, quotas):
        running = workload.pods("running", 2 * half, [_BORROWER])
        await rig.run(running)
        figures = await _drain(rig, running)
        if contender == BARE:
            del figures["freed"]
        return figures | await _reclaim(rig, _URGENT if contender == BARE else None)


async def _drain(rig: Rig, running: list[Json]) -> dict[str, float]:
    seen, backlog = rig.seen, workload.pods("waiting", rig.sizes.backlog, [_BORROWER])
    await rig.each(rig.submit, backlog)
    await rig.settled_writes()
    singly = len(backlog) // 4
    freed, replaced = [], []
    for pod in running[:singly]:
        await asyncio.sleep(_PAUSE_SECONDS)
        bound, began = len(seen.bound), time.perf_counter()
        await rig.set_phase(pod, "Succeeded")
        await seen.until(lambda bound=bound: len(seen.bound) > bound)
        successor = next(reversed(seen.bound))
        freed.append(seen.ungated[successor] - began)
        replaced.append(seen.bound[successor] - began)
    rest, began = running[singly : len(backlog)], time.perf_counter()
    await rig.each(lambda pod: rig.set_phase(pod, "Succeeded"), rest)
    return {
        "freed": statistics.median(freed) * 1000,
        "replaced": statistics.median(replaced) * 1000,
        "drained": len(rest) / (await seen.all_bound(backlog) - began),
    }


async def _reclaim(rig: Rig, priority_class: str | None) -> dict[str, float]:
    pods = [workload.pod(f"owner-{n}", _OWNER, priority_class) for n in range(rig.sizes.reclaimed)]
    await rig.settled_writes()
    began = time.perf_counter()
    await rig.submit(pods[0])
    await rig.seen.until(lambda: rig.seen.gone)
    await rig.each(rig.submit, pods[1:])
    seconds = await rig.seen.all_bound(pods) - began
    await rig.settled_writes()
    return {
        "first eviction": (min(rig.seen.gone.values()) - began) * 1000,
        "reclaimed": seconds,
        "evictions": len(rig.seen.gone),
    }


def _table(title: str, results: Results, figures: dict[str, tuple[str, int, str]]) -> Table:
    rows = []
    for figure, (label, digits, unit) in figures.items():
        ours, bare = results[QUOTAGATE][figure], results[BARE][figure]
        beside = (
            (bare.show(digits, unit), (ours / bare).show(2)) if bare.values else ("no gate", "")
        )
        rows.append((label, ours.show(digits, unit), *beside))
    absent = f"{NATIVE} and the {IDLE} neither queue nor evict"
    return Table(f"{title} ({absent})", ("", QUOTAGATE, BARE, "Ratio"), rows)
