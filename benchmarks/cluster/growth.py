"""Whether a pod costs more in a fuller cluster, and whether memory grows as pods come and go."""

from collections import deque

from benchmarks.cluster import workload
from benchmarks.cluster.contenders import CONTENDERS, QUOTAGATE
from benchmarks.cluster.rig import Rig
from benchmarks.cluster.rounds import play
from benchmarks.cluster.workload import Sizes
from benchmarks.report import MIB, Table

_NODE_CORES = 250
_CHURN_STEPS = 4


def measure(sizes: Sizes) -> list[Table]:
    """One long run, which samples each figure several times."""
    figures = play(_scenario, (QUOTAGATE,), sizes, rounds=1)[QUOTAGATE]
    rows = [(name, each.show(2 if "CPU" in name else 1)) for name, each in figures.items()]
    return [Table(f"Growing to {sizes.grown:,} pods, then churning", ("", QUOTAGATE), rows)]


async def _scenario(rig: Rig, contender: str) -> dict[str, float]:
    sizes, figures = rig.sizes, {}
    await rig.add_nodes(sizes.nodes, _NODE_CORES)
    async with CONTENDERS[contender](rig, workload.quota_tree(sizes.nodes * _NODE_CORES)):
        await rig.settled_writes()
        pods = workload.pods("first", sizes.grown)
        starts = range(0, sizes.grown, sizes.burst)
        for start in starts:
            cpu = rig.cpu_seconds()
            await rig.run(pods[start : start + sizes.burst])
            if start in (*starts[:2], *starts[-2:]):
                label = f"CPU a pod in ms, pods {start + 1:,} to {start + sizes.burst:,}"
                figures[label] = (rig.cpu_seconds() - cpu) / sizes.burst * 1000
        figures[f"MiB with {sizes.grown:,} pods"] = rig.memory() / MIB
        living = deque(pods)
        for step in range(1, _CHURN_STEPS + 1):
            await rig.each(rig.delete, [living.popleft() for _ in range(sizes.churn)])
            successors = workload.pods(f"churn-{step}", sizes.churn)
            await rig.run(successors)
            living.extend(successors)
            figures[f"MiB after {step * sizes.churn:,} were replaced"] = rig.memory() / MIB
    return figures
