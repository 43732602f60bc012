"""How the time and memory of `quotagate plan` grow with a full cluster."""

import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

from benchmarks.report import MIB, Spread, Table, progress
from quotagate.api import keys
from quotagate.kube.objects import Json
from quotagate.sandbox.nodes import node_manifest

_GPU = "nvidia.com/gpu"
_SMALL_NODES, _TIMES = 500, 10
_NODE_GPUS = 8
# The pods that fill one node.
_RUNNING_GPUS = (4, 2, 2)
_TEAMS_A_DEPARTMENT, _NODES_A_DEPARTMENT = 9, 25
# A child's peak memory starts from its parent's, so the parent must be a small process.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


class _Cost(NamedTuple):
    title: str
    seconds: Spread
    mebibytes: Spread


def measure(rounds: int, percent: int = 100, profiles: Path | None = None) -> list[Table]:
    departments = max(_SMALL_NODES * percent // 100 // _NODES_A_DEPARTMENT, 1)
    small, large = (_cost(departments * times, rounds, profiles) for times in (1, _TIMES))
    rows = [(c.title, c.seconds.show(1, "s"), c.mebibytes.show(0, "MiB")) for c in (small, large)]
    ratios = (large.seconds / small.seconds, large.mebibytes / small.mebibytes)
    rows.append(("Ratio", *(ratio.show(1) for ratio in ratios)))
    return [Table("`quotagate plan` on a full cluster", ("", "CPU", "Peak memory"), rows)]


def _cost(departments: int, rounds: int, profiles: Path | None) -> _Cost:
    quotas, nodes, pods = full_cluster(departments)
    title = f"{len(pods):,} pods, {len(quotas):,} quotas, {len(nodes):,} nodes"
    profiler = ["-m", "cProfile", "-o", profiles / f"plan-{len(pods)}.prof"] if profiles else []
    cost = _Cost(title, Spread(()), Spread(()))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cluster.json")
        items = [*quotas, *nodes, *pods]
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        command = [sys.executable, *profiler, "-m", "quotagate", "plan", file]
        for number in range(rounds):
            metered = subprocess.check_output([sys.executable, "-S", "-c", _METER, *command])
            seconds, peak = map(float, metered.split())
            progress(f"round {number + 1}, {title}: {seconds:.1f} s, {peak / MIB:.0f} MiB")
            cost.seconds.values.append(seconds)
            cost.mebibytes.values.append(peak / MIB)
    return cost


def full_cluster(departments: int) -> tuple[list[Json], list[Json], list[Json]]:
    """Its quotas, nodes and pods."""
    teams = [f"team-{number}" for number in range(departments * _TEAMS_A_DEPARTMENT)]
    nodes = [f"node-{number}" for number in range(departments * _NODES_A_DEPARTMENT)]
    room = {_GPU: _NODE_GPUS, "cpu": 64, "pods": 110}
    return (
        list(_quotas(teams, len(nodes) * _NODE_GPUS // len(teams))),
        [{"apiVersion": "v1", "kind": "Node"} | node_manifest(name, room) for name in nodes],
        list(_pods(teams, nodes)),
    )


def _quotas(teams: list[str], share: int) -> Iterator[Json]:
    for number, team in enumerate(teams):
        department = f"department-{number // _TEAMS_A_DEPARTMENT}"
        if number % _TEAMS_A_DEPARTMENT == 0:
            yield _quota(department, share * _TEAMS_A_DEPARTMENT, {keys.IS_PARENT: "true"})
        yield _quota(team, share, {keys.PARENT: department})


def _pods(teams: list[str], nodes: list[str]) -> Iterator[Json]:
    """Two thirds of the teams hold every GPU, and a fourth of all pods wait.

    One waiting pod in ten is of the other teams, which run nothing and so may reclaim.
    """
    chance, split = random.Random(0), len(teams) * 2 // 3
    borrowers, owners = teams[:split], teams[split:]
    for number, (node, gpus) in enumerate(product(nodes, _RUNNING_GPUS)):
        yield _pod(f"running-{number}", chance.choice(borrowers), gpus, node)
    for number in range(len(nodes) - 1):
        team = chance.choice(borrowers if number % 10 else owners)
        yield _pod(f"waiting-{number}", team, chance.choice((1, 2, 4)))
    yield _pod("whole-node", borrowers[0], _NODE_GPUS)


def _quota(name: str, gpus: int, labels: dict[str, str]) -> Json:
    return {
        "apiVersion": "scheduling.sigs.k8s.io/v1alpha1",
        "kind": "ElasticQuota",
        "metadata": {"name": name, "namespace": name, "labels": labels},
        "spec": {"min": {_GPU: gpus, "cpu": 4 * gpus}, "max": {_GPU: 4 * gpus, "cpu": 32 * gpus}},
    }


def _pod(name: str, team: str, gpus: int, node: str | None = None) -> Json:
    container = {"name": "main", "image": "pause", "resources": {"limits": {_GPU: gpus, "cpu": 2}}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": team, "creationTimestamp": "2026-01-01T00:00:00Z"},
        "spec": {"containers": [container]} | ({"nodeName": node} if node else {}),
    }
