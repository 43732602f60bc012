"""Keeps the failure of a job that decides nothing from stopping those that do."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from functools import partial
from traceback import walk_tb

from quotagate.engine.engine import Engine
from quotagate.service.informers.health import Health
from quotagate.service.metrics.registry import Metrics
from quotagate.service.tasks import Job

log = logging.getLogger(__name__)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 60


def on_the_side(health: Health, metrics: Metrics, job: Callable[[], Awaitable[None]]) -> Job:
    """The job, started again after each failure."""
    # From zero, or Prometheus would miss the first increase.
    metrics.task_failures.labels(_name_of(job))

    async def run() -> None:
        pause = 0.0
        while True:
            started = time.monotonic()
            if await attempt(health, metrics, job):
                return
            is_recurring = time.monotonic() - started < _LONGEST_PAUSE
            pause = min(2 * pause + _FIRST_PAUSE, _LONGEST_PAUSE) if is_recurring else _FIRST_PAUSE
            await asyncio.sleep(pause)

    return run


async def attempt(health: Health, metrics: Metrics, job: Callable[[], Awaitable[None]]) -> bool:
    """False if it failed. Only a failure inside the engine breaks the books."""
    try:
        await job()
    except Exception as error:
        if _is_from_engine(error):
            health.fail(error)
        else:
            name = _name_of(job)
            metrics.task_failures.labels(name).inc()
            log.exception(
                "a background job failed; admission and reclaim go on", extra={"task": name}
            )
        return False
    return True


def _name_of(job: Callable[..., object]) -> str:
    """Its module, as in the `logger` of its own log lines."""
    while isinstance(job, partial):
        job = job.func
    return job.__module__.removeprefix("quotagate.service.").removeprefix("controllers.")


def _is_from_engine(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(_is_from_engine, error.exceptions))
    frames = walk_tb(error.__traceback__)
    return any(frame.f_globals.get("__name__") == Engine.__module__ for frame, _ in frames)
