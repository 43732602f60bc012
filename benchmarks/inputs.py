"""How the CPU time of the commands that check, convert and report grows with their input."""

import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.large_cluster import full_cluster
from benchmarks.report import Spread, Table, children_s_cpu, progress
from quotagate.api.gpus.table import GPU
from quotagate.api.own_objects import DEFAULT_NAMESPACE
from quotagate.importers.quota_tree import tree_manifest
from quotagate.kube.client import connect
from quotagate.kube.objects import Json
from quotagate.policies.budgets import DAY
from quotagate.sandbox.plane import ControlPlane, Options, control_plane
from quotagate.usage.daily import Held, Holder, Sheet, Split, day_of
from quotagate.usage.store import Archive

_SMALL_DEPARTMENTS, _TIMES = 5, 10
# Of one department.
_TEAMS, _JOBS = 10, 30
_DAYS, _MEMBERS = 30, 2

# Its title, which says how large its input is, and its arguments.
Command = tuple[str, tuple[str | Path, ...]]


def measure(rounds: int, percent: int = 100, profiles: Path | None = None) -> list[Table]:
    departments = max(_SMALL_DEPARTMENTS * percent // 100, 1)
    with (
        tempfile.TemporaryDirectory() as folder,
        control_plane(Options(controller_manager=False, kubelet=False)) as plane,
    ):

        def costs(size: int) -> Iterator[tuple[str, Spread]]:
            commands = [*file_commands(Path(folder), size), _usage(plane, size)]
            for number, (title, words) in enumerate(commands):
                progress(title)
                profile = profiles and profiles / f"{number}-{words[0]}-{size}.prof"
                yield title, Spread(_seconds(words, profile) for _ in range(rounds))

        both = [list(costs(departments * times)) for times in (1, _TIMES)]
    rows = [
        (title, small.show(1, "s"), large.show(1, "s"), (large / small).show(1))
        for (_, small), (title, large) in zip(*both, strict=True)
    ]
    return [Table("CPU time of the other commands", ("", "A tenth", "All", "Ratio"), rows)]


def _seconds(words: tuple[str | Path, ...], profile: Path | None) -> float:
    profiler = ["-m", "cProfile", "-o", profile] if profile else []
    before = children_s_cpu()
    command = [sys.executable, *profiler, "-m", "quotagate", *words]
    subprocess.run(command, capture_output=True, check=True)
    return children_s_cpu() - before


def file_commands(folder: Path, departments: int) -> Iterator[Command]:
    def saved(name: str, content: object) -> Path:
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return folder / name

    quotas, nodes, pods = full_cluster(departments)
    for number, node in enumerate(nodes):
        node["metadata"]["labels"]["nvidia.com/gpu.product"] = ("H100", "A100")[number % 2]
    hardware = saved("hardware.json", [*nodes, *pods])
    cluster = saved("cluster.json", [*quotas, *nodes, *pods])
    teams, size = _teams(departments), f"{len(nodes):,} nodes and {len(pods):,} pods"
    entries = {department: {} for department in teams.values()}
    entries |= {team: {"parent": above, "min": {GPU: 16}} for team, above in teams.items()}
    tree = saved("tree.json", tree_manifest("company", entries))
    yield f"`validate`, {len(quotas):,} quotas, {size}", ("validate", cluster)
    yield (
        f"`validate --against`, a tree of {len(entries):,} quotas, {size}",
        ("validate", tree, "--against", hardware),
    )
    yield f"`init -f`, {size}", ("init", "-f", hardware)
    yield f"`flavors -f`, {size}", ("flavors", "-f", hardware)
    queues = saved("kueue.json", list(_kueue(teams)))
    yield f"`import --tree`, {len(teams):,} of Kueue's queues", ("import", queues, "--tree", "all")
    trace = saved("trace.csv", "\n".join(_trace(list(teams), departments * _JOBS)))
    capacity = ("--capacity", f"{GPU}={16 * len(teams)}")
    yield (
        f"`simulate`, {departments * _JOBS:,} jobs of {len(teams):,} teams",
        ("simulate", trace, "--quotas", tree, *capacity),
    )


def _teams(departments: int) -> dict[str, str]:
    """Each with its department."""
    return {f"team-{n}": f"department-{n // _TEAMS}" for n in range(departments * _TEAMS)}


def _kueue(teams: dict[str, str]) -> Iterator[Json]:
    def manifest(kind: str, spec: Json, **metadata: str) -> Json:
        version = "kueue.x-k8s.io/v1beta2"
        return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}

    flavor = {"name": "h100", "resources": [{"name": GPU, "nominalQuota": 16}]}
    groups = [{"coveredResources": [GPU], "flavors": [flavor]}]
    yield manifest("ResourceFlavor", {"nodeLabels": {"model": "h100"}}, name="h100")
    for team, department in teams.items():
        selector = {"matchLabels": {"team": team}}
        spec = {"cohortName": department, "namespaceSelector": selector, "resourceGroups": groups}
        yield manifest("ClusterQueue", spec, name=team)
        yield manifest("LocalQueue", {"clusterQueue": team}, name="default", namespace=team)
        metadata = {"name": team, "labels": {"team": team}}
        yield {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}


def _trace(teams: list[str], jobs: int) -> Iterator[str]:
    """Some teams ask for far more than their min, so others have to reclaim."""
    dice = random.Random(0)
    yield f"name,quota,submit,duration,{GPU}"
    for number in range(jobs):
        team = teams[int(len(teams) * dice.random() ** 2)]
        submit, duration = dice.randrange(3 * 3600), dice.randrange(600, 6 * 3600)
        yield f"job-{number},{team},{submit},{duration},{dice.choice((2, 4, 8, 16))}"


def _usage(plane: ControlPlane, departments: int) -> Command:
    teams, sheet = _teams(departments), Sheet()
    each = {GPU: 4, "cpu": 32_000, "memory": 2**38}
    for team, department in teams.items():
        sheet.lines[department, team] = {r: Split(n * DAY, n * DAY) for r, n in each.items()}
        for member in range(_MEMBERS):
            sheet.add_held((department, team), Holder(team, f"user-{member}"), Held(each, {}), DAY)

    async def store() -> None:
        now = int(time.time())
        async with connect(source=plane.credentials) as admin:
            archive = Archive(admin, DEFAULT_NAMESPACE, progress, wary=True)
            await archive.load()
            await archive.claim(now)
            await archive.save(now, {day_of(now - n * DAY): sheet for n in range(_DAYS)}, None, 400)

    asyncio.run(store())
    words = ("usage", "--days", str(_DAYS), "--total", "--by", "member", "-o", "csv")
    title = f"`usage --total --by member`, {_DAYS} days of {len(teams):,} teams"
    return title, (*words, "--kubeconfig", plane.kubeconfig)
