"""The service's own state, controller, metrics and collector, put through their long jobs."""

import asyncio
import math
import resource
import ssl
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiohttp
import msgspec
import uvloop

from benchmarks.full_size import objects
from benchmarks.full_size.contended import Contended
from benchmarks.full_size.objects import Scale
from quotagate.api.objects import PodObject
from quotagate.kube.client import Client, connect
from quotagate.kube.credentials import Credentials
from quotagate.kube.resources import PODS
from quotagate.kube.watcher import Applied
from quotagate.sandbox.processes import LOOPBACK, free_port
from quotagate.service import clock, memory
from quotagate.service import settings as own
from quotagate.service.addresses import Address
from quotagate.service.controllers.term import Term
from quotagate.service.controllers.usage.recorder import Recorder
from quotagate.service.http import application, serve_http
from quotagate.service.informers.live_state import LiveState
from quotagate.service.metrics.quotas import quota_gauges
from quotagate.service.metrics.registry import Metrics
from quotagate.service.reports.adoption import announce_adoption
from quotagate.service.tasks import wait_until
from quotagate.settings.build import build_policy, build_reader, build_rules
from quotagate.settings.model import Values

_PATIENCE_SECONDS = 120
_TICK_SECONDS = 0.001


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    longest_pause: float
    # The peak so far, in bytes.
    memory: int


def run(server: str, certificate: Path, scale: Scale | Contended) -> dict[str, Cost]:
    async def main() -> dict[str, Cost]:
        credentials = Credentials(server, ssl.create_default_context(cafile=certificate))
        async with connect(source=credentials) as client, asyncio.TaskGroup() as group:
            return await _Replica(client, scale, group).run()

    return uvloop.run(main())


class _Replica:
    def __init__(self, client: Client, scale: Scale | Contended, group: asyncio.TaskGroup) -> None:
        self._client = client
        self._scale = scale
        self._group = group
        self._tasks: list[asyncio.Task[None]] = []
        self._settings = settings = Values()
        self._metrics = Metrics()
        policy = build_policy(settings)._replace(reclaim_delay=0)
        self._state = LiveState(
            client, policy, build_reader(settings), build_rules(settings), self._metrics
        )

    async def run(self) -> dict[str, Cost]:
        self._start(memory.tame_collector(self._state.count_objects, self._state.count_rebuilds))
        jobs = {
            "Load everything": self._load,
            "Take over as leader: list again, work out every share, write every status": self._lead,
            "A recount": self._state.recount,
            "A contended recomputation, and its status sweep": self._recompute,
            "A reclaim": self._reclaim,
            "A metrics scrape": self._scrape,
            "A relist": self._state.catch_up,
            "A full garbage collection, which only a rebuild or a leak brings on": _collect,
        }
        if isinstance(self._scale, Contended):
            jobs = {
                "Load everything": self._load,
                "Take over as leader, plan every reclaim and evict": self._lead_and_reclaim,
                "A metrics scrape": self._scrape,
            }
        costs = {name: await _cost_of(job) for name, job in jobs.items()}
        if self._state.health.broken or self._metrics.registry.get_sample_value(
            "quotagate_rebuilds_total"
        ):
            raise RuntimeError("the books broke")
        for task in self._tasks:
            task.cancel()
        return costs

    def _start(self, job: Awaitable[None]) -> None:
        self._tasks.append(self._group.create_task(job))

    async def _load(self) -> None:
        state = self._state
        self._start(state.run(self._settings[own.RECOUNT_INTERVAL]))
        await _until(lambda: state.current)
        if state.pods.events != self._scale.pods or any(each.malformed for each in state.stores):
            raise RuntimeError("not every object was read")

    async def _lead(self) -> None:
        await self._state.catch_up()
        settings = self._settings
        jobs = [Recorder(settings).record, announce_adoption]
        term = Term(self._client, self._state, self._metrics, settings[own.CONDITION_RATE], jobs)
        self._start(term.run())
        await self._statuses_written()

    async def _lead_and_reclaim(self) -> None:
        await self._lead()
        await _until(lambda: next(iter(self._metrics.evictions.collect())).samples)
        await _until(lambda: (self._state.engine.next_decision or math.inf) > clock.now())

    async def _recompute(self) -> None:
        """One team in a hundred asks for more than its share, which moves everybody's."""
        for team in range(1, self._scale.quotas, 99):
            self._arrive(f"more-{team}", team, cores=20)
            await asyncio.sleep(0)
        await self._statuses_written()

    async def _reclaim(self) -> None:
        evictions = self._metrics.evictions
        self._arrive("owner", team=0, cores=8)
        await _until(lambda: next(iter(evictions.collect())).samples)

    async def _scrape(self) -> None:
        address = Address(LOOPBACK, free_port())
        gauges = partial(quota_gauges, self._state)
        routes = application(self._metrics, gauges, ready=lambda: None, serving=lambda: None)
        async with (
            serve_http(routes, address),
            aiohttp.request("GET", f"http://{address}/metrics", raise_for_status=True) as reply,
        ):
            async for _ in reply.content.iter_any():
                pass

    def _arrive(self, name: str, team: int, cores: int) -> None:
        pod = msgspec.json.decode(objects.waiting_pod(name, team, cores), type=PodObject)
        self._state.informers[PODS].handle(Applied(pod))

    async def _statuses_written(self) -> None:
        name = "scheduler_update_elastic_quota_status_duration_seconds_count"
        written = partial(self._metrics.registry.get_sample_value, name)
        last = written()
        await _until(lambda: written() != last)
        while written() != last:
            last = written()
            await asyncio.sleep(1)


async def _collect() -> None:
    memory.collect_everything()


async def _until(condition: Callable[[], object]) -> None:
    if not await wait_until(condition, _PATIENCE_SECONDS):
        raise TimeoutError("a job did not finish")


async def _cost_of(job: Callable[[], Awaitable[None]]) -> Cost:
    """The longest pause is the longest that a timer was kept waiting, as a review would be."""
    began, cpu, longest = time.perf_counter(), time.process_time(), 0.0
    running = asyncio.ensure_future(job())
    while not running.done():
        asleep = time.perf_counter()
        await asyncio.sleep(_TICK_SECONDS)
        longest = max(longest, time.perf_counter() - asleep - _TICK_SECONDS)
    running.result()
    return Cost(time.perf_counter() - began, time.process_time() - cpu, longest, _peak_memory())


def _peak_memory() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux that figure starts at the parent's peak, which earlier benchmarks have raised.
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024
