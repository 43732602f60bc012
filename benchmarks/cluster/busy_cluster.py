"""A busy, full cluster: the figures of Kueue's baseline performance test, with real pods.

Thirty teams each submit three streams at once, far faster than five nodes can run them. The bare
scheduler has no quotas, and preempts by priority alone.
"""

import statistics
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.cluster import workload
from benchmarks.cluster.churn import Churn, Stream
from benchmarks.cluster.contenders import BARE, CONTENDERS, NATIVE, QUOTAGATE, profiled
from benchmarks.cluster.rig import Rig
from benchmarks.cluster.rounds import Results, play
from benchmarks.cluster.workload import Sizes
from benchmarks.report import Table, progress
from quotagate.api import keys
from quotagate.kube.objects import Json
from quotagate.kube.resources import PRIORITY_CLASSES

_NODES, _NODE_CORES = 5, 120
_DEPARTMENTS = [f"department-{number}" for number in range(5)]
_TEAMS = workload.TEAMS[: 6 * len(_DEPARTMENTS)]
_DEPARTMENT_CORES, _TEAM_MIN = 120, 20
_STREAMS = (
    Stream("large", pods=50, interval=1.2, run_time=1, priority=200, cores=20),
    Stream("medium", pods=100, interval=0.5, run_time=0.5, priority=100, cores=5),
    Stream("small", pods=350, interval=0.1, run_time=0.2, priority=50, cores=1),
)
# By figure: its heading, digits and unit.
_COMPARED = {
    "all done": ("All done", 1, "s"),
    "large": ("Large wait", 1, "s"),
    "medium": ("Medium", 1, "s"),
    "small": ("Small", 1, "s"),
    "evictions": ("Evictions", 0, ""),
}
_COLUMNS = _COMPARED | {
    "own CPU": ("Own CPU a pod", 2, "ms"),
    "driver's CPU": ("Driver's CPU a pod", 2, "ms"),
    "lateness": ("Creates late by up to", 1, "s"),
}


def measure(
    sizes: Sizes,
    rounds: int,
    contenders: Sequence[str] = (BARE, QUOTAGATE),
    profiles: Path | None = None,
) -> list[Table]:
    if NATIVE in contenders:
        progress(f"{NATIVE} is left out of the busy cluster: it refuses pods that must wait")
        contenders = [name for name in contenders if name != NATIVE]
    results = play(partial(_scenario, profiles), contenders, sizes, rounds)
    pods = len(_TEAMS) * sum(stream.pods for stream in _streams(sizes))
    rows = [_row(name, results) for name in contenders]
    if BARE in contenders:
        rows += [_ratios(name, results) for name in contenders if name != BARE]
    header = ("", *(heading for heading, _, _ in _COLUMNS.values()))
    return [Table(f"A busy, full cluster: {pods:,} pods", header, rows)]


async def _scenario(profiles: Path | None, rig: Rig, contender: str) -> dict[str, float]:
    await rig.add_nodes(_NODES, _NODE_CORES)
    classes = ({"metadata": {"name": each.name}, "value": each.priority} for each in _STREAMS)
    await rig.create_all(PRIORITY_CLASSES, classes)
    in_force = CONTENDERS[contender]
    if profiles and contender == QUOTAGATE:
        in_force = partial(profiled, file=profiles / "serve.prof")
    async with in_force(rig, _quotas()):
        await rig.settled_writes()
        for process in rig.processes:
            progress(f"{contender} is process {process.pid}")
        churn, own, driver = Churn(rig), rig.cpu_seconds(), time.process_time()
        figures = {
            "all done": await churn.run(_TEAMS, _streams(rig.sizes)),
            **{name: statistics.fmean(waits) for name, waits in sorted(churn.waits.items())},
            "evictions": churn.evictions,
            "driver's CPU": (time.process_time() - driver) / churn.done * 1000,
            "lateness": churn.lateness,
        }
        if rig.processes:
            figures["own CPU"] = (rig.cpu_seconds() - own) / churn.done * 1000
        return figures


def _streams(sizes: Sizes) -> list[Stream]:
    return [each._replace(pods=max(each.pods * sizes.percent // 100, 1)) for each in _STREAMS]


def _quotas() -> list[Json]:
    """Parents first."""

    def quota(name: str, least: int, labels: dict[str, str]) -> Json:
        cores_only = {"min": {"cpu": str(least)}, "max": {"cpu": str(_DEPARTMENT_CORES)}}
        return workload.elastic_quota(name, least, _DEPARTMENT_CORES, labels) | {"spec": cores_only}

    return [
        *(quota(name, _DEPARTMENT_CORES, {keys.IS_PARENT: "true"}) for name in _DEPARTMENTS),
        *(
            quota(team, _TEAM_MIN, {keys.PARENT: _DEPARTMENTS[number % len(_DEPARTMENTS)]})
            for number, team in enumerate(_TEAMS)
        ),
    ]


def _row(contender: str, results: Results) -> list[str]:
    figures = results[contender]
    cells = (
        figures[name].show(digits, unit) if name in figures else ""
        for name, (_, digits, unit) in _COLUMNS.items()
    )
    return [contender, *cells]


def _ratios(contender: str, results: Results) -> list[str]:
    own, bare = results[contender], results[BARE]
    cells = (
        (own[name] / bare[name]).show(2) if name in _COMPARED and all(bare[name].values) else ""
        for name in _COLUMNS
    )
    return [f"{contender}, against bare", *cells]
