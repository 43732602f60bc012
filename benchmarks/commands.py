"""How the time and memory of the commands grow with a full cluster."""

import asyncio
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks.cluster.rig import Rig
from benchmarks.cluster.workload import Sizes
from benchmarks.large_cluster import NODES_A_DEPARTMENT, WHOLE_NODE_POD, full_cluster
from benchmarks.report import MIB, Spread, Table, progress
from quotagate.kube.client import connect
from quotagate.kube.objects import Json
from quotagate.kube.resources import CRDS, ELASTIC_QUOTAS, NAMESPACES, NODES, PODS
from quotagate.sandbox.plane import ControlPlane, Options, control_plane

_SMALL_NODES, _TIMES = 500, 10
_READING = (("tree",), ("queue",), ("explain", WHOLE_NODE_POD))
_HEADER = ("", "Small", "Large", "Ratio", "Large: first output", "Large: peak memory")
# A child's peak memory starts from its parent's, so the parent must be a small process.
_METER = """
import resource, subprocess, sys, time
began = time.monotonic()
with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as command:
    command.stdout.read(1)
    first = time.monotonic() - began
    command.stdout.read()
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(first, time.monotonic() - began, peak * (1 if sys.platform == "darwin" else 1024))
sys.exit(command.returncode)
"""


class _Cost(NamedTuple):
    first_output: Spread
    seconds: Spread
    mebibytes: Spread


def measure(rounds: int, percent: int = 100, profiles: Path | None = None) -> list[Table]:
    departments = max(_SMALL_NODES * percent // 100 // NODES_A_DEPARTMENT, 1)
    clusters = [full_cluster(departments * times) for times in (1, _TIMES)]
    small, large = (dict(_costs(*cluster, rounds, profiles)) for cluster in clusters)
    rows = [
        (
            title,
            *(small[title].seconds.show(1, "s"), cost.seconds.show(1, "s")),
            (cost.seconds / small[title].seconds).show(1),
            *(cost.first_output.show(1, "s"), cost.mebibytes.show(0, "MiB")),
        )
        for title, cost in large.items()
    ]
    quotas, nodes, pods = map(len, clusters[1])
    title = f"Commands on {pods:,} pods, {quotas:,} quotas and {nodes:,} nodes, and on a tenth"
    return [Table(title, _HEADER, rows)]


def _costs(
    quotas: list[Json], nodes: list[Json], pods: list[Json], rounds: int, profiles: Path | None
) -> Iterator[tuple[str, _Cost]]:
    def cost(name: str, *arguments: str | Path) -> _Cost:
        progress(f"{name} on {len(pods):,} pods")
        profiler = (
            ["-m", "cProfile", "-o", profiles / f"{name}-{len(pods)}.prof"] if profiles else []
        )
        command = [sys.executable, *profiler, "-m", "quotagate", *arguments]
        meter = [sys.executable, "-S", "-c", _METER, *command]
        runs = [list(map(float, subprocess.check_output(meter).split())) for _ in range(rounds)]
        first, seconds, peaks = zip(*runs, strict=True)
        return _Cost(Spread(first), Spread(seconds), Spread(peak / MIB for peak in peaks))

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cluster.json")
        items = [*quotas, *nodes, *pods]
        file.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
        yield "`plan`", cost("plan", "plan", file)
        for words in _READING:
            yield f"`{words[0]} -f`", cost(f"{words[0]}-file", *words, "-f", file)
    with _api_server(quotas, nodes, pods) as plane:
        for words in _READING:
            flags = ("--kubeconfig", plane.kubeconfig)
            yield f"`{words[0]}`, from an API server", cost(f"{words[0]}-api", *words, *flags)


@contextmanager
def _api_server(quotas: list[Json], nodes: list[Json], pods: list[Json]) -> Iterator[ControlPlane]:
    async def fill(plane: ControlPlane) -> None:
        async with connect(source=plane.credentials) as admin:
            rig = Rig(plane, admin, admin, Sizes())
            await rig.create_all(CRDS, yaml.safe_load_all(crds))
            names = (each["metadata"]["namespace"] for each in quotas)
            await rig.create_all(NAMESPACES, ({"metadata": {"name": name}} for name in names))
            plane.supervisor.processes["kube-apiserver"].wait_until(
                lambda: plane.api.serves(ELASTIC_QUOTAS.path())
            )
            for resource, bodies in ((NODES, nodes), (ELASTIC_QUOTAS, quotas), (PODS, pods)):
                await rig.create_all(resource, bodies)

    crds = subprocess.check_output([sys.executable, "-m", "quotagate", "crds"])
    with control_plane(Options(controller_manager=False, kubelet=False)) as plane:
        asyncio.run(fill(plane))
        yield plane
