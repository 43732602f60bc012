"""Streams of pods that each run for a set time, and start over if they are evicted."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from typing import NamedTuple

from benchmarks.cluster import workload
from benchmarks.cluster.rig import PATIENCE_SECONDS, Rig
from quotagate.kube.objects import Json

# Deletes, and creates after an eviction. Each one in flight needs a TLS connection of its own.
_MOST_IN_FLIGHT = 64


class Stream(NamedTuple):
    # Also the name of its PriorityClass.
    name: str
    pods: int
    # Both in seconds.
    interval: float
    run_time: float
    priority: int
    cores: int


class Churn:
    """Each team's stream has one create in flight at most, so a slow API server delays it."""

    def __init__(self, rig: Rig) -> None:
        # By stream: the seconds from each pod's first create to its first bind.
        self.waits: dict[str, list[float]] = defaultdict(list)
        self.evictions = 0
        self.done = 0
        # The furthest that a create has been behind its schedule, in seconds.
        self.lateness = 0.0
        self._rig = rig
        self._slots = asyncio.Semaphore(_MOST_IN_FLIGHT)
        self._tasks = asyncio.TaskGroup()

    async def run(self, teams: Iterable[str], streams: Iterable[Stream]) -> float:
        """Seconds from the first create until the last pod has run and is deleted."""
        began = time.perf_counter()
        async with asyncio.timeout(PATIENCE_SECONDS) as self._patience, self._tasks:
            for stream in streams:
                for team in teams:
                    self._tasks.create_task(self._submit_all(team, stream, began))
        return time.perf_counter() - began

    async def _submit_all(self, team: str, stream: Stream, began: float) -> None:
        for number in range(stream.pods):
            due = began + number * stream.interval
            await asyncio.sleep(max(due - time.perf_counter(), 0))
            name, created = f"{team}-{stream.name}-{number}", time.perf_counter()
            self.lateness = max(self.lateness, created - due)
            await self._rig.submit(_pod(name, team, stream))
            self._tasks.create_task(self._see_through(name, team, stream, created))

    async def _see_through(self, name: str, team: str, stream: Stream, created: float) -> None:
        seen, tries = self._rig.seen, [name]
        for number in count(1):
            if await self._runs_to_its_end(tries[-1], team, stream):
                break
            self.evictions += 1
            tries.append(f"{name}-{number}")
            async with self._slots:
                await self._rig.submit(_pod(tries[-1], team, stream))
        first_bind = min(seen.bound[each] for each in tries if each in seen.bound)
        self.waits[stream.name].append(first_bind - created)
        self.done += 1
        self._patience.reschedule(asyncio.get_running_loop().time() + PATIENCE_SECONDS)

    async def _runs_to_its_end(self, name: str, team: str, stream: Stream) -> bool:
        seen = self._rig.seen
        while name not in seen.bound and name not in seen.gone:
            await seen.news_of(name)
        if name in seen.gone:
            return False
        with suppress(TimeoutError):
            async with asyncio.timeout(seen.bound[name] + stream.run_time - time.perf_counter()):
                while name not in seen.gone:
                    await seen.news_of(name)
            return False
        async with self._slots:
            # If it is not there, it was evicted, and the watch has yet to show that.
            return await self._rig.delete({"metadata": {"name": name, "namespace": team}})


def _pod(name: str, team: str, stream: Stream) -> Json:
    return workload.pod(name, team, stream.name, {"cpu": str(stream.cores)})
