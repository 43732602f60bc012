"""What watching Jobs costs: memory for many of them, and the fast path of their pods."""

import gc
import multiprocessing
import re
import uuid
from concurrent.futures import ProcessPoolExecutor

import msgspec
import psutil

from benchmarks.cluster import workload
from benchmarks.cluster.contenders import CONTENDERS, QUOTAGATE
from benchmarks.cluster.rig import Rig
from benchmarks.cluster.rounds import play
from benchmarks.cluster.workload import Sizes
from benchmarks.report import MIB, Table
from quotagate.api import keys
from quotagate.api.quotas.rules import Rules
from quotagate.engine.model.policy import Policy
from quotagate.kube.objects import Json
from quotagate.kube.resources import JOBS, PODS
from quotagate.kube.watcher import Applied
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.registry import Metrics
from quotagate.settings.build import build_reader
from quotagate.settings.model import Values
from quotagate.state.owners import StoredOwner

_NODE_CORES = 110
_ALONE, _OF_A_JOB = "with no owner", "each of a Job made just before it"


def measure(sizes: Sizes, rounds: int, jobs: int = 50_000) -> list[Table]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        grown = pool.submit(_memory_for, jobs).result()
    row = (f"{jobs:,}", f"{grown / MIB:.0f} MiB", f"{grown / jobs:.0f} bytes")
    memory = Table("Watching Jobs", ("Jobs", "Added memory", "For each"), [row])
    results = play(_burst, [_ALONE, _OF_A_JOB], sizes, rounds)
    rows = [
        (name, *(own[f].show(2) for f in ("gated", "writes", "reads")), own["cpu"].show(2, "ms"))
        for name, own in results.items()
    ]
    header = ("Pods", "Share gated", "Writes to the pod", "Reads of a pod or Job", "Own CPU")
    return [memory, Table(f"The fast path, for each of {sizes.burst:,} pods", header, rows)]


def _job(pod: Json) -> Json:
    """The quota label stands on the Job alone."""
    template = {"spec": pod["spec"] | {"restartPolicy": "Never"}}
    return {"metadata": dict(pod["metadata"]), "spec": {"template": template}}


def _memory_for(jobs: int) -> int:
    """Half of them are distributed, and each has a CronJob above it."""
    state = LiveState(None, Policy(), build_reader(Values()), Rules(), Metrics())
    informer = state.informers[JOBS]
    gc.collect()
    before = psutil.Process().memory_info().rss
    for number in range(jobs):
        name = f"nightly-evaluation-{number // 10}"
        job = _job(workload.pod(f"{name}-{29_000_000 + number}", workload.TEAMS[number % 100]))
        parent = {"apiVersion": "batch/v1", "kind": "CronJob", "name": name, "controller": True}
        job["metadata"] |= {
            "uid": str(uuid.uuid4()),
            "resourceVersion": str(10**9 + number),
            "creationTimestamp": "2026-01-01T00:00:00Z",
            "ownerReferences": [parent | {"uid": str(uuid.uuid5(uuid.NAMESPACE_OID, name))}],
        }
        size = 1 + number % 16
        job["spec"] |= {"parallelism": size, "completions": size, "completionMode": "Indexed"}
        job["spec"]["template"]["spec"]["subdomain"] = name if number % 2 else ""
        job["status"] = {"succeeded": size}
        informer.handle(Applied(msgspec.json.decode(msgspec.json.encode(job), type=StoredOwner)))
    if len(state.workloads.owners) != jobs or informer.store.malformed:
        raise RuntimeError("not every Job was read")
    gc.collect()
    return psutil.Process().memory_info().rss - before


async def _burst(rig: Rig, case: str) -> dict[str, float]:
    sizes = rig.sizes

    async def submit(pod: Json) -> None:
        if case == _OF_A_JOB:
            stored = (await rig.admin.create(JOBS, _job(pod)))["metadata"]
            owner = {"apiVersion": "batch/v1", "kind": "Job", "controller": True}
            owner |= {"name": stored["name"], "uid": stored["uid"]}
            pod["metadata"] |= {"labels": {}, "ownerReferences": [owner]}
        await rig.submit(pod)

    await rig.add_nodes(sizes.nodes, _NODE_CORES)
    async with CONTENDERS[QUOTAGATE](rig, workload.quota_tree(sizes.nodes * _NODE_CORES)):
        await rig.run(workload.pods("warm-up", sizes.warm_up))
        writes, reads = await rig.settled_writes(), await _reads(rig)
        cpu, pods = rig.cpu_seconds(), workload.pods("burst", sizes.burst)
        await rig.each(submit, pods)
        await rig.seen.all_bound(pods)
        writes = await rig.settled_writes() - writes
        cpu, reads = rig.cpu_seconds() - cpu, await _reads(rig) - reads
        stamps = [
            each["metadata"]["annotations"][keys.ADMISSION]
            async for each in rig.admin.items(PODS)
            if each["metadata"]["name"].startswith("burst")
        ]
    return {
        "gated": sum(";gated;" in stamp for stamp in stamps) / len(pods),
        "writes": writes["pods"] / len(pods),
        "reads": reads / len(pods),
        "cpu": cpu / len(pods) * 1000,
    }


async def _reads(rig: Rig) -> int:
    metrics = (await rig.admin.request("GET", "/metrics")).decode()
    counter = r'^apiserver_request_total\{.*resource="(?:pods|jobs)".*verb="GET".*\} (\S+)$'
    return sum(int(float(count)) for count in re.findall(counter, metrics, re.MULTILINE))
